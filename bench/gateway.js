// The gateway beside the Fastify stack and nginx, and with a large policy beside a small one.
import { AMPLE, oneRule, onRig } from './lib/rig.js';

const [RULES, CALLERS] = [1000, 100_000];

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
    await rig.race('limit and proxy', await rig.startAll(AMPLE), SMALL_GET, 200);
    await rig.race('refuse', await rig.startAll(1), SMALL_GET, 429);
  });
}

export function gatewayScale() {
  return onRig(async (rig) => {
    const sizes = {
      '1,000 rules and 100,000 callers': await rig.headgate(largePolicy()),
      'one rule': await rig.headgate(oneRule(AMPLE)),
    };
    await rig.race('limit and proxy', sizes, MANY_CALLERS, 200);
  });
}

export function gatewayBodies() {
  return onRig(async (rig) => {
    const passing = await rig.startAll(AMPLE);
    await rig.race('limit and proxy a POST of 1 kB', passing, POST, 200);
    await rig.race('limit and proxy a response of 100 kB', passing, LARGE_GET, 200);
  });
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
