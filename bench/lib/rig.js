// Proxies under load. Each has one core, and the load generator shares another with the upstream.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram, install } from '../../scripts/programs.js';
import { freePort, kill, start, untilListening } from '../../test/support/processes.js';
import { median, report } from './harness.js';
import { IN_FLIGHT, LOAD_CORE } from './load.js';

export { LOAD_CORE };

export const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const FASTIFY = fileURLToPath(new URL('../gateway-fastify.js', import.meta.url));
const GRPC_UPSTREAM = fileURLToPath(new URL('../gateway-grpc-upstream.js', import.meta.url));
const PROXY_CORE = '0';
const ROUNDS = 5;
/** On one core, V8 takes this long to compile what a proxy runs. */
const WARM_UP_SECONDS = 4;
/** This many requests an hour are more than any contender can use up. */
export const AMPLE = 1e9;

export function oneRule(limit) {
  return { rules: [{ name: 'all', limit, per: '1h' }] };
}

export async function onRig(work) {
  for (const name of ['wrk', 'h2load', 'nginx', 'traefik', 'node']) {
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
  #pids = new Map();
  /** The proxies that are started from now on reach the upstream in this protocol. */
  #protocol = 'http1';

  async startUpstream() {
    const large = this.write('large', 'x'.repeat(100_000));
    this.upstream = await this.#nginx(
      LOAD_CORE,
      (port) => `server { listen 127.0.0.1:${port};
        location / { default_type application/json; return 200 '{"hello":"world"}'; }
        location = /large { sendfile on; alias ${large}; } }`,
    );
  }

  async startGrpcUpstream() {
    this.upstream = await this.serve(LOAD_CORE, (port) => [process.execPath, GRPC_UPSTREAM, port]);
    this.#protocol = 'http2';
  }

  /** `command` may be that of another build, to compare it with this one. `flags` are those of `headgate serve`. */
  headgate(policy, { command = COMMAND, node = process.execPath, flags = [] } = {}) {
    return this.serve(PROXY_CORE, (port) => [node, command, 'serve', this.writePolicy(port, policy), ...flags]);
  }

  /** Writes the policy of the gateway on `port`. Unless it has routes, it gets one to the upstream. */
  writePolicy(port, policy) {
    const route = { upstream: this.upstream, ...(this.#protocol === 'http2' && { protocol: 'http2' }) };
    const gateway = { listen: `127.0.0.1:${port}`, routes: [route], ...policy.gateway };
    return this.write(`${port}.json`, JSON.stringify({ ...policy, gateway }));
  }

  /** Each peer allows `limit` requests an hour from a client address. */
  fastify(limit) {
    const { upstream } = this;
    return this.serve(PROXY_CORE, (port) => [process.execPath, FASTIFY, JSON.stringify({ port, upstream, limit })]);
  }

  /** `flags` may turn on Traefik's experimental proxy, which is quicker but serves only upstreams of HTTP/1.1. */
  traefik(limit, flags = []) {
    const url = this.#protocol === 'http2' ? this.upstream.replace('http', 'h2c') : this.upstream;
    const http = {
      routers: { all: { rule: 'PathPrefix(`/`)', service: 'all', middlewares: ['limit'] } },
      middlewares: { limit: { rateLimit: { average: limit, burst: limit, period: '1h' } } },
      services: { all: { loadBalancer: { servers: [{ url }] } } },
    };
    return this.serve(PROXY_CORE, (port) => [
      findProgram('traefik'),
      '--global.checkNewVersion=false',
      '--global.sendAnonymousUsage=false',
      `--entryPoints.web.address=127.0.0.1:${port}`,
      `--providers.file.filename=${this.write(`${port}.yaml`, JSON.stringify({ http }))}`,
      ...flags,
    ]);
  }

  /** nginx has no slower rate than one a minute. A port of its speaks HTTP/2 only if `listen` says `http2`. */
  nginx(limit, listen = '') {
    const [rate, burst] = limit === 1 ? ['1r/m', ''] : ['1000000r/s', 'burst=1000000 nodelay'];
    const pass =
      this.#protocol === 'http2'
        ? 'grpc_pass grpc://service; grpc_set_header X-Forwarded-For $proxy_add_x_forwarded_for;'
        : `proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection "";
          proxy_max_temp_file_size 0; proxy_buffers 8 64k; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;`;
    return this.#nginx(
      PROXY_CORE,
      (port) => `limit_req_zone $binary_remote_addr zone=all:1m rate=${rate}; limit_req_status 429;
        upstream service { server ${new URL(this.upstream).host}; keepalive ${IN_FLIGHT}; keepalive_requests ${AMPLE}; }
        server { listen 127.0.0.1:${port} ${listen}; location / { limit_req zone=all ${burst}; ${pass} } }`,
    );
  }

  /** Resolves to the URL once it is listening. */
  async serve(core, commandFor) {
    const port = await freePort();
    const options = { cwd: this.folder, stdio: ['ignore', 'ignore', 'inherit'] };
    const child = start('taskset', ['-c', core, ...commandFor(port)], options);
    const url = `http://127.0.0.1:${port}`;
    this.children.push(child);
    this.#pids.set(url, child.pid);
    await untilListening(port, url);
    return url;
  }

  /**
   * Prints the first of `rivals` with its ratio to the best of the others, and then those that are only shown `beside`
   * them. The figure for each second of the proxy's own CPU time holds even where the load generator cannot keep up.
   */
  race(title, rivals, load, { beside = {}, rounds = ROUNDS } = {}) {
    const urls = { ...rivals, ...beside };
    const samples = new Map(Object.keys(urls).map((name) => [name, []]));
    for (const url of Object.values(urls)) this.#warmUp(url, load);
    for (let round = 0; round < rounds; round++) {
      for (const [name, url] of Object.entries(urls)) {
        const before = this.cpuSeconds(url);
        const thousands = load(url, 1) / 1000;
        samples.get(name).push({ 'k/s': thousands, 'k per CPU second': thousands / (this.cpuSeconds(url) - before) });
      }
    }
    for (const unit of ['k/s', 'k per CPU second']) {
      const figureOf = (name) => [name, median(samples.get(name).map((one) => one[unit]))];
      report(title, Object.fromEntries(Object.keys(rivals).map(figureOf)), { unit });
      for (const name of Object.keys(beside)) report('  beside them', Object.fromEntries([figureOf(name)]), { unit });
    }
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
    return join(this.folder, name);
  }

  async stop() {
    await Promise.all(this.children.map(kill));
    rmSync(this.folder, { recursive: true });
  }

  /** The first second may fail, since Traefik listens before it has read its routes. */
  #warmUp(url, load) {
    try {
      load(url, 1);
    } catch {}
    for (let run = 0; run < 4 * WARM_UP_SECONDS && this.cpuSeconds(url) < WARM_UP_SECONDS; run++) load(url, 1);
  }

  cpuSeconds(url) {
    return cpuNanoseconds(this.#pids.get(url)) / 1e9;
  }

  #nginx(core, configure) {
    return this.serve(core, (port) => {
      const scratch = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
      const config = `daemon off; master_process off; pid ${port}.pid; error_log stderr crit;
        events { worker_connections 4096; }
        http { access_log off; keepalive_requests ${AMPLE}; ${scratch.join(' ')} ${configure(port)} }`;
      return [findProgram('nginx'), '-p', this.folder, '-c', this.write(`${port}.conf`, config)];
    });
  }
}

/** Adds up the time on a core of a process's threads and of its children. That is the first field of `schedstat`. */
function cpuNanoseconds(pid) {
  let total = 0;
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    const read = (file) => readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8');
    total += Number.parseInt(read('schedstat'), 10);
    for (const child of read('children').match(/\d+/g) ?? []) total += cpuNanoseconds(child);
  }
  return total;
}
