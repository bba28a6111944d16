// Installs the package outside the checkout, from `npm pack` and from its git URL, checks its size, and uses it as a
// user would. The git URL gives the last commit. Give `pack` or `git` to check only that source. To check another
// version of Node, put it first on PATH.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { bundledBytes, installedBytes } from './sizes.js';

const { exports, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const ENTRIES = Object.keys(exports)
  .filter((entry) => !entry.endsWith('.json'))
  .map((entry) => `headgate${entry.slice(1)}`);
/** The entries that load a package of the user's. All others must work with nothing else installed. */
const NEEDS = { 'headgate/nest': ['@nestjs/common', '@nestjs/core'], 'headgate/sqs': ['@aws-sdk/client-sqs'] };

const MAX_INSTALLED_BYTES = 20e6;
const MAX_BUNDLED_BYTES = 200e3;

const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, stdio: ['ignore', 'pipe', 'inherit'], encoding: 'utf8' });
const install = (project, ...specs) =>
  run(project, 'npm', 'install', '--no-audit', '--no-fund', '--loglevel=error', ...specs);

function loadEntries(project, entries) {
  const program = `
    for (const entry of ${JSON.stringify(entries)}) {
      const required = require(entry);
      import(entry).then((imported) => {
        assert.notDeepEqual(Object.keys(imported), []);
        for (const name of Object.keys(imported)) assert.equal(required[name], imported[name]);
      });
    }`;
  run(project, process.execPath, '--no-warnings', '--eval', program);
}

async function checkSizes(project) {
  const sizes = [
    ['node_modules', installedBytes(project), MAX_INSTALLED_BYTES],
    ['headgate/express', await bundledBytes('headgate/express', 'node', project), MAX_BUNDLED_BYTES],
    ['headgate/hono', await bundledBytes('headgate/hono', 'browser', project), MAX_BUNDLED_BYTES],
  ];
  for (const [name, bytes, most] of sizes) {
    console.log(`${name} takes ${Math.round(bytes / 1000)} kB, of at most ${most / 1000}.`);
    assert.ok(bytes <= most, `${name} is too large`);
  }
}

async function checkServes(project) {
  const service = createServer((_request, response) => response.end()).listen(0, '127.0.0.1');
  await once(service, 'listening');
  const upstream = `http://127.0.0.1:${service.address().port}`;
  const listen = '127.0.0.1:0';
  const policy = {
    rules: [{ name: 'api', algorithm: 'quota', limit: 2, per: 'year' }],
    gateway: { listen, routes: [{ upstream }] },
    admin: { listen },
  };
  writeFileSync(join(project, 'policy.json'), JSON.stringify(policy));
  const gateway = spawn('node_modules/.bin/headgate', ['serve', 'policy.json', '--workers', '2'], {
    cwd: project,
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 60_000,
  });
  const ended = once(gateway, 'exit');
  try {
    const urls = {};
    for await (const line of createInterface(gateway.stdout)) {
      const { listener, url } = JSON.parse(line);
      urls[listener] = url;
      if (listener === 'admin') break;
    }
    const statuses = [];
    for (const url of [urls.gateway, urls.gateway, urls.gateway, urls.admin]) statuses.push((await fetch(url)).status);
    assert.deepEqual(statuses, [200, 200, 429, 200]);
  } finally {
    gateway.kill();
    service.close();
  }
  assert.deepEqual(await ended, [0, null]);
}

const folder = mkdtempSync(join(tmpdir(), 'headgate-package-'));
try {
  run('.', 'npm', 'pack', '--silent', '--pack-destination', folder);
  const tarball = join(folder, readdirSync(folder)[0]);
  execFileSync('npx', ['publint', '--strict', tarball], { stdio: 'inherit' });
  // `require` of an ES module works from Node 20.19, which this tool's model of Node predates.
  const exceptions = ['--exclude-entrypoints', 'policy.schema.json', '--ignore-rules', 'cjs-resolves-to-esm'];
  execFileSync('npx', ['attw', tarball, ...exceptions, '--format', 'ascii'], { stdio: 'inherit' });

  const sources = { pack: tarball, git: `git+${pathToFileURL('.')}` };
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sources)) {
    const project = join(folder, name);
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{}');
    install(project, sources[name]);
    await checkSizes(project);
    loadEntries(
      project,
      ENTRIES.filter((entry) => !(entry in NEEDS)),
    );
    await checkServes(project);
    install(
      project,
      ...Object.values(NEEDS).flatMap((peers) => peers.map((peer) => `${peer}@${devDependencies[peer]}`)),
    );
    loadEntries(project, Object.keys(NEEDS));
    console.log(
      `From ${name}, on Node ${process.version}: the command serves, and ${ENTRIES.length} entries load both ways.`,
    );
  }
} finally {
  rmSync(folder, { recursive: true });
}
