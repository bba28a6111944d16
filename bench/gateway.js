// The gateway beside its peers in each protocol, and beside itself with workers, a large policy or an access log.
import { Buffer } from 'node:buffer';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram } from '../scripts/programs.js';
import { freePort, kill, until } from '../test/support/processes.js';
import { report } from './lib/harness.js';
import { download, h2load, longestWait, wrk } from './lib/load.js';
import { AMPLE, oneRule, onRig } from './lib/rig.js';

const [RULES, CALLERS] = [1000, 100_000];
const [RELOADED, RELOADS] = [10_000, 3];
const FAST_PROXY = ['--experimental.fastProxy=true'];
const HELLO_BYTES = '{"hello":"world"}'.length;
/** This is a gRPC message whose one field is a text of 32 bytes. */
const MESSAGE = Buffer.concat([Buffer.from([0, 0, 0, 0, 34, 10, 32]), Buffer.alloc(32, 'a')]);

const SMALL_GET = '';
const POST = `wrk.method = "POST"; wrk.body = string.rep("x", 1000); wrk.headers["Content-Type"] = "text/plain"`;
const LARGE_GET = 'wrk.path = "/large"';
/** Every caller in turn, each on a path of its own rule. The requests are made beforehand, to spare wrk's core. */
const MANY_CALLERS = `
  local requests, sent = {}, 0
  function init()
    for i = 0, ${CALLERS - 1} do
      local caller = i * 7919 % ${CALLERS}
      requests[i] = wrk.format("GET", "/s" .. caller % ${RULES} .. "/items", { ["X-API-Key"] = "key-" .. caller })
    end
  end
  function request() sent = sent + 1; return requests[sent % ${CALLERS}] end`;

export function gateway() {
  return onRig(async (rig) => {
    const { rivals, beside } = await http1Proxies(rig, AMPLE);
    rig.race('limit and proxy', rivals, byScript(rig, SMALL_GET), { beside });
  });
}

export function gatewayRefusals() {
  return onRig(async (rig) => {
    const { rivals, beside } = await http1Proxies(rig, 1);
    rig.race('refuse', rivals, byScript(rig, SMALL_GET, 429), { beside });
  });
}

export function gatewayBodies() {
  return onRig(async (rig) => {
    const { rivals, beside } = await http1Proxies(rig, AMPLE);
    rig.race('limit and proxy a POST of 1 kB', rivals, byScript(rig, POST), { beside });
    rig.race('limit and proxy a response of 100 kB', rivals, byScript(rig, LARGE_GET), { beside });
  });
}

export function gatewayHttp2() {
  return onRig(async (rig) => {
    const { rivals, beside } = await proxies(rig, AMPLE, 'http2');
    rivals['traefik with fastProxy'] = await rig.traefik(AMPLE, FAST_PROXY);
    rig.race('limit and proxy HTTP/2', rivals, h2load('/', HELLO_BYTES), { beside });
  });
}

export function gatewayGrpc() {
  return onRig(async (rig) => {
    await rig.startGrpcUpstream();
    const { rivals, beside } = await proxies(rig, AMPLE, 'http2');
    const call = ['-d', rig.write('message', MESSAGE), '-H', 'content-type: application/grpc', '-H', 'te: trailers'];
    rig.race('limit and proxy unary gRPC', rivals, h2load('/test.Echo/Unary', MESSAGE.length, call), { beside });
  });
}

/** The primary and its workers share one core, so this shows what it costs to keep the counts in another process. */
export function gatewayWorkers() {
  return onRig(async (rig) => {
    const urls = {
      'two workers': await rig.headgate(oneRule(AMPLE), { flags: ['--workers', '2'] }),
      'one process': await rig.headgate(oneRule(AMPLE)),
    };
    // Each worker has its own code to compile.
    byScript(rig, SMALL_GET)(urls['two workers'], 4);
    rig.race('limit and proxy', urls, byScript(rig, SMALL_GET));
  });
}

/** One client sends a request after another while a large policy is reloaded, and the slowest is timed. */
export function gatewayReload() {
  return onRig(async (rig) => {
    const paths = Array.from({ length: RELOADED }, (_, index) => ({ name: `r${index}`, path: `/r${index}/**` }));
    const policies = {
      rules: (limit) => ({ rules: paths.map(({ name, path }) => ({ name, match: { path }, limit, per: '1h' })) }),
      routes: (limit) => ({
        ...oneRule(limit),
        gateway: { routes: paths.map((route) => ({ ...route, upstream: rig.upstream })) },
      }),
    };
    for (const [kind, policyWith] of Object.entries(policies)) {
      const admin = { listen: `127.0.0.1:${await freePort()}` };
      const url = `${await rig.headgate({ ...policyWith(AMPLE), admin })}/r0/items`;
      const reload = async (limit) => {
        await until(async () => (await download(url))['x-ratelimit-limit'] === `${limit}`, 'the reload');
        // Some of a reload's work comes after the switch.
        await sleep(1200);
      };
      for (let count = 0; count < 500; count++) await download(url);
      const waits = [];
      for (let limit = AMPLE + 1; limit <= AMPLE + RELOADS; limit++) {
        rig.writePolicy(new URL(url).port, { ...policyWith(limit), admin });
        waits.push(await longestWait(url, () => reload(limit)));
      }
      report(
        `${RELOADS} reloads of ${RELOADED} ${kind}`,
        { 'the longest request': Math.max(...waits) },
        { unit: 'ms' },
      );
      await kill(rig.children.at(-1));
    }
  });
}

export function gatewayScale() {
  return onRig(async (rig) => {
    const sizes = {
      '1,000 rules and 100,000 callers': await rig.headgate(largePolicy()),
      'one rule': await rig.headgate(oneRule(AMPLE)),
    };
    rig.race('limit and proxy', sizes, byScript(rig, MANY_CALLERS));
  });
}

export function gatewayAccessLog() {
  return onRig(async (rig) => {
    const accessLog = join(rig.folder, 'access.log');
    const urls = {
      'with an access log': await rig.headgate({ ...oneRule(AMPLE), gateway: { accessLog } }),
      without: await rig.headgate(oneRule(AMPLE)),
    };
    rig.race('limit and proxy', urls, byScript(rig, SMALL_GET), { rounds: 11 });
    if (statSync(accessLog).size === 0) throw new Error('Nothing was logged');
  });
}

function byScript(rig, script, status = 200) {
  return wrk(rig.write('load.lua', script), status);
}

/** The ratio is to the best of the `rivals`. nginx is there to show what the machine can do. */
async function proxies(rig, limit, nginxListens) {
  const rivals = { headgate: await rig.headgate(oneRule(limit)), traefik: await rig.traefik(limit) };
  const beside = {
    'headgate on Node 24': await rig.headgate(oneRule(limit), { node: findProgram('node') }),
    nginx: await rig.nginx(limit, nginxListens),
  };
  return { rivals, beside };
}

async function http1Proxies(rig, limit) {
  const { rivals, beside } = await proxies(rig, limit);
  rivals['traefik with fastProxy'] = await rig.traefik(limit, FAST_PROXY);
  rivals.fastify = await rig.fastify(limit);
  return { rivals, beside };
}

function largePolicy() {
  const callers = Array.from({ length: CALLERS }, (_, index) => [`c${index}`, { apiKeys: [`key-${index}`] }]);
  const rules = Array.from({ length: RULES }, (_, index) => ({
    name: `r${index}`,
    match: { path: `/s${index}/**` },
    key: 'caller',
    onMissingKey: 'deny',
    limit: AMPLE,
    per: '1h',
  }));
  return { callers: Object.fromEntries(callers), rules };
}
