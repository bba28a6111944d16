// Proxies under load from wrk. Each has one core; wrk and the upstream, an nginx, share another.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram, install } from '../../scripts/programs.js';
import { freePort, kill, start, until } from '../../test/support/processes.js';
import { compare, report } from './harness.js';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const FASTIFY = fileURLToPath(new URL('../gateway-fastify.js', import.meta.url));
const PROXY_CORE = '0';
export const LOAD_CORE = '1';
const ROUNDS = 5;
/** On one core, V8 takes this long to compile what a proxy runs. */
const WARM_UP_SECONDS = 4;
const CONNECTIONS = 64;
/** Per hour: more than any contender can use up. */
export const AMPLE = 1e9;

export function oneRule(limit) {
  return { rules: [{ name: 'all', limit, per: '1h' }] };
}

export async function onRig(work) {
  for (const name of ['wrk', 'nginx']) {
    if (findProgram(name) === undefined && !install(name)) throw new Error(`This suite needs ${name}`);
  }
  const rig = new Rig();
  try {
    await rig.startUpstream();
    await work(rig);
  } finally {
    await rig.stop();
  }
}

class Rig {
  folder = mkdtempSync(join(tmpdir(), 'headgate-bench-'));
  children = [];

  async startUpstream() {
    const large = this.write('large', 'x'.repeat(100_000));
    this.upstream = await this.nginx(
      LOAD_CORE,
      (listen) => `server { ${listen}
        location / { default_type application/json; return 200 '{"hello":"world"}'; }
        location = /large { sendfile on; alias ${large}; } }`,
    );
  }

  /** Each contender, with `limit` requests an hour for a client address. nginx has no slower rate than one a minute. */
  async startAll(limit) {
    const { upstream } = this;
    const [rate, burst] = limit === 1 ? ['1r/m', ''] : ['1000000r/s', 'burst=1000000 nodelay'];
    return {
      headgate: await this.headgate(oneRule(limit)),
      fastify: await this.serve(PROXY_CORE, (port) => [
        process.execPath,
        FASTIFY,
        JSON.stringify({ port, upstream, limit }),
      ]),
      nginx: await this.nginx(
        PROXY_CORE,
        (listen) => `limit_req_zone $binary_remote_addr zone=all:1m rate=${rate}; limit_req_status 429;
          upstream service { server ${new URL(upstream).host}; keepalive ${CONNECTIONS}; keepalive_requests ${AMPLE}; }
          server { ${listen} location / { limit_req zone=all ${burst}; proxy_pass http://service;
            proxy_http_version 1.1; proxy_set_header Connection ""; proxy_max_temp_file_size 0; proxy_buffers 8 64k;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; } }`,
      ),
    };
  }

  headgate(policy) {
    return this.serve(PROXY_CORE, (port) => {
      const section = { listen: `127.0.0.1:${port}`, routes: [{ upstream: this.upstream }] };
      const file = this.write(`${port}.json`, JSON.stringify({ ...policy, gateway: section }));
      return [process.execPath, COMMAND, 'serve', file];
    });
  }

  nginx(core, configure) {
    return this.serve(core, (port) => {
      const scratch = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
      const config = `daemon off; master_process off; pid ${port}.pid; error_log stderr crit;
        events { worker_connections 4096; }
        http { access_log off; keepalive_requests ${AMPLE}; ${scratch.join(' ')}
          ${configure(`listen 127.0.0.1:${port};`)} }`;
      return [findProgram('nginx'), '-p', this.folder, '-c', this.write(`${port}.conf`, config)];
    });
  }

  /** Resolves to the URL once it has answered a request, which uses up a limit of one. */
  async serve(core, commandFor) {
    const port = await freePort();
    const options = { cwd: this.folder, stdio: ['ignore', 'ignore', 'inherit'] };
    this.children.push(start('taskset', ['-c', core, ...commandFor(port)], options));
    const url = `http://127.0.0.1:${port}`;
    await until(async () => (await fetch(url)).text(), url);
    return url;
  }

  /** Prints the first contender's ratio to the second, and any others beside them. */
  async race(title, urls, script, status) {
    const file = this.write('load.lua', script);
    const measure = (name, seconds = 1) => load(urls[name], file, status, seconds);
    for (const name in urls) if (name !== 'nginx') measure(name, WARM_UP_SECONDS);
    const [ours, peer, ...others] = Object.entries(await compare(Object.keys(urls), measure, ROUNDS));
    report(title, Object.fromEntries([ours, peer]), { unit: 'k/s' });
    for (const other of others) report('  beside them', Object.fromEntries([other]), { unit: 'k/s' });
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
    return join(this.folder, name);
  }

  async stop() {
    await Promise.all(this.children.map(kill));
    rmSync(this.folder, { recursive: true });
  }
}

/** Thousands of requests a second. It throws unless they were passed, or refused, as `status` says. */
function load(url, script, status, seconds) {
  const options = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '-s', script, url];
  const output = execFileSync('taskset', ['-c', LOAD_CORE, findProgram('wrk'), ...options], { encoding: 'utf8' });
  const figure = (pattern) => Number(pattern.exec(output)?.[1] ?? 0);
  const [total, refused] = [figure(/(\d+) requests in/), figure(/Non-2xx or 3xx responses: (\d+)/)];
  // A limit of one a minute may let one more by.
  const isRight = status === 200 ? refused === 0 : refused >= total - 1;
  if (total === 0 || !isRight || output.includes('Socket errors')) throw new Error(`Not all ${status}:\n${output}`);
  return figure(/Requests\/sec:\s+([\d.]+)/) / 1000;
}
