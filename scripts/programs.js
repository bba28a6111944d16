// The programs that tests and benchmarks start: where to find each, and how to install it.
import { execSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const LOCAL = join(ROOT, '.servers');

/**
 * A program that is not on the PATH is installed in .servers, and never for the whole system. `unpack` names Debian's
 * packages, and `conda` conda-forge's. A `pinned` program is never taken from the PATH, where it may be another version.
 * `file` is its path in its folder, if that is not `bin/NAME`. One with no `suites` is installed only on demand.
 */
export const PROGRAMS = {
  'redis-server': {
    unpack: 'redis-server redis-tools',
    conda: 'redis-server',
    suites: 'Redis, Sentinel, Cluster, leases and Lua',
  },
  'valkey-server': { conda: 'valkey-server', suites: 'Valkey' },
  postgres: { conda: 'postgresql=18', pinned: true, suites: 'PostgreSQL' },
  pgbouncer: { unpack: 'pgbouncer', suites: 'PostgreSQL through PgBouncer' },
  mariadbd: { unpack: 'mariadb-server-core', suites: 'the MySQL example' },
  node: { conda: 'nodejs=24', pinned: true, suites: 'SQLite' },
  openssl: { conda: 'openssl', suites: 'Redis over TLS' },
  curl: { conda: 'curl', suites: 'the gateway under curl' },
  python3: { conda: 'python', suites: "the manual's Python" },
  bun: { conda: 'bun', suites: 'Bun' },
  deno: { conda: 'deno', suites: 'Deno' },
  grpcurl: { conda: 'grpcurl', suites: 'gRPC under grpcurl' },
  nginx: { unpack: 'nginx', conda: 'nginx', suites: 'forward auth for nginx' },
  traefik: { conda: 'traefik', suites: 'forward auth for Traefik' },
  caddy: { unpack: 'caddy', conda: 'caddy', suites: 'forward auth for Caddy' },
  // Debian has version 3, whose quorum queues have no delivery limit by default.
  'rabbitmq-server': { conda: 'rabbitmq-server=4', pinned: true, suites: 'RabbitMQ' },
  kcat: { unpack: 'kcat', suites: 'Kafka' },
  librdkafka: { conda: 'librdkafka=2.14', file: 'lib/librdkafka.so', pinned: true, suites: "Confluent's client" },
  moto_server: { conda: 'moto', suites: 'SQS' },
  prometheus: { conda: 'prometheus', suites: 'the alert rules and Grafana queries' },
  chromium: { unpack: 'chromium chromium-common', suites: 'the dashboard' },
  ps: { conda: 'procps-ng', suites: 'worker processes' },
  nghttp: { unpack: 'nghttp2-client', suites: 'the gateway under nghttp' },
  h2load: { unpack: 'nghttp2-client', suites: 'the gateway under h2load' },
  wrk: { unpack: 'wrk', conda: 'wrk' },
  'node-oldest': { conda: 'nodejs=20.19', file: 'bin/node', pinned: true },
  'node-newest': { conda: 'nodejs=26', file: 'bin/node', pinned: true },
};

export function findProgram(name) {
  const { pinned, file = `bin/${name}` } = PROGRAMS[name] ?? {};
  const folders = pinned ? [] : (process.env.PATH ?? '').split(delimiter);
  return [...folders.map((folder) => join(folder, name)), join(LOCAL, name, file)].find(existsSync);
}

/** Returns the commands that could each install the program. None of them needs root. */
export function installers(name) {
  const { conda, unpack } = PROGRAMS[name];
  return [
    unpack && ['sh', join(ROOT, 'scripts/unpack-debian.sh'), name, join(LOCAL, name), ...unpack.split(' ')],
    conda && ['micromamba', 'create', '-y', '-q', '-p', join(LOCAL, name), '-c', 'conda-forge', conda],
  ].filter(Boolean);
}

/** Returns whether the program could be installed. */
export function install(name) {
  return installers(name).some(([tool, ...args]) => {
    if (findProgram(tool) === undefined) return false;
    console.log(`Installing ${name} in .servers`);
    spawnSync(tool, args, { stdio: ['ignore', 'ignore', 'inherit'] });
    return findProgram(name) !== undefined;
  });
}

/** The npm packages of test/packages are installed here, so that installing Headgate from git does not fetch them. */
export const PACKAGES = join(LOCAL, 'packages');

/** Loads one of those packages. */
export const requirePackage = createRequire(join(PACKAGES, 'package.json'));

/** Installs those packages, unless the same versions are installed already. */
export function installPackages() {
  const wanted = readFileSync(join(ROOT, 'test/packages/package-lock.json'), 'utf8');
  const record = join(PACKAGES, 'installed.json');
  if (existsSync(record) && readFileSync(record, 'utf8') === wanted) return;
  cpSync(join(ROOT, 'test/packages'), PACKAGES, { recursive: true });
  execSync('npm ci --ignore-scripts --no-audit --no-fund --loglevel=error --prefix .', {
    cwd: PACKAGES,
    stdio: 'inherit',
  });
  writeFileSync(record, wanted);
}
