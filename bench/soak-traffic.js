// One round of the soak's load on one store, through every listener that shares it.
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { credentials, loadPackageDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { COUNTED } from './soak-policy.js';
import { PATIENCE_MS, StreamClients } from './soak-streams.js';

const PROTO = fileURLToPath(new URL('../test/decision/rls.proto', import.meta.url));
const { RateLimitService } = loadPackageDefinition(loadSync(PROTO, { enums: String })).envoy.service.ratelimit.v3;
/** Each kind of call is made once in a tick, and each key is used for so many ticks. */
const TICK_MS = 90;
const TICKS_PER_KEY = 24;

/** The statuses that a client may be given. Anything else is a failure, as is a broken connection. */
const OUTCOMES = { 200: 'passed', 429: 'refused', 500: 'passed', 503: 'shed' };

/** Makes the calls of each tick at a steady rate, until `done` settles. After a stall it does not catch up. */
export async function sendUntil(done, callsOf) {
  let going = true;
  const stop = () => (going = false);
  done.then(stop, stop);
  const pending = [];
  for (let tick = 0; going; tick++) {
    pending.push(...callsOf(tick));
    await sleep(TICK_MS);
  }
  await Promise.all(pending);
}

/** Makes a call, and resolves to `facts` with the call's result and when it began and ended. */
export async function record(facts, call) {
  const from = performance.now();
  const result = await call().catch((error) => ({ outcome: error.name === 'AbortError' ? 'hung' : 'broken' }));
  return { ...facts, from, to: performance.now(), ...result };
}

export class Traffic {
  /** Each as `{ kind, via, key, from, to, outcome, answer }`. */
  calls = [];
  #agent = new Agent({ keepAlive: true });

  /** `urls` are the listeners', by name. `round` makes the keys new. */
  constructor(urls, round) {
    this.urls = { ...urls, http2: urls.gateway };
    this.streams = new StreamClients(urls.gateway);
    this.round = round;
    this.envoy = new RateLimitService(new URL(urls.envoy).host, credentials.createInsecure());
  }

  async run(done) {
    await sendUntil(done, (tick) => this.#callsOf(tick));
    this.#agent.destroy();
    this.envoy.close();
    this.streams.close();
  }

  *#callsOf(tick) {
    const key = `${this.round}-${Math.floor(tick / TICKS_PER_KEY)}`;
    const inTurn = (...names) =>
      names.filter((name) => name in this.urls).find((_, at, all) => at === tick % all.length);
    const proxy = inTurn('gateway', 'middleware');
    for (const rule in COUNTED) {
      const via = inTurn('gateway', 'http2', 'middleware', 'forwardAuth', 'api');
      yield this.#record(rule, via, key, () => this.#count(via, rule, key));
    }
    const envoy = inTurn('envoy', 'envoyHttp');
    yield this.#record('envoy', envoy, key, () => this.#askEnvoy(envoy, key));

    // Each with a key and a connection of its own.
    const stranger = { 'x-key': `${key}-${tick}`, 'x-status': tick % 5 === 0 ? 500 : 200, connection: 'close' };
    yield this.#record('crowd', proxy, undefined, () => this.#send(proxy, '/crowd', stranger));
    yield this.#record('slow', proxy, undefined, () => this.#send(proxy, '/slow', { 'x-ms': (tick * 37) % 700 }));
    // They leave at once, while they are held, at the gate, or in the middle of the body.
    yield this.#record('leaving', proxy, undefined, () => this.#leave(proxy, (tick * 53) % 300));
    if (tick % 4 === 0) yield this.#record('reserving', 'api', undefined, () => this.#reserve());
    const toAccount = { 'x-ms': (tick * 37) % 300, 'x-status': tick % 50 === 0 ? 429 : 200 };
    yield this.#record('accounts', 'gateway', undefined, () => this.#send('gateway', '/accounts', toAccount));
    yield this.#record('unary', 'grpc', key, () => this.streams.unary(key));
    yield this.#pacedCall(`${key}-${tick}`, tick);
  }

  /** Each paced stream has a key of its own. */
  #pacedCall(key, tick) {
    const { streams } = this;
    const leaveAfterMs = (tick * 53) % 300;
    const [via, call] = [
      ['http2', () => streams.download(key)],
      ['grpc', () => streams.chat(key)],
      ['webSocket', () => streams.webSocket(key)],
      ['http2', () => streams.leaveDownload(key, leaveAfterMs)],
      ['grpc', () => streams.chat(key, leaveAfterMs)],
    ][tick % 5];
    return this.#record('paced', via, undefined, call);
  }

  async #record(kind, via, key, call) {
    this.calls.push(await record({ kind, via, key }, call));
  }

  async #count(via, rule, key) {
    if (via === 'http2') return this.streams.count(rule, key);
    if (via === 'api') return this.#post(via, '/v1/take', { rule, key });
    const question = { 'x-forwarded-method': 'GET', 'x-forwarded-uri': `/${rule}`, 'x-forwarded-for': '192.0.2.1' };
    return this.#send(via, `/${rule}`, { 'x-key': key, ...(via === 'forwardAuth' && question) });
  }

  #askEnvoy(via, value) {
    const question = { domain: 'soak', descriptors: [{ entries: [{ key: 'key', value }] }] };
    if (via === 'envoyHttp') return this.#post(via, '/json', question);
    return new Promise((resolve) => {
      this.envoy.ShouldRateLimit(question, { deadline: Date.now() + PATIENCE_MS }, (error, answer) => {
        if (error) resolve({ outcome: error.code === status.DEADLINE_EXCEEDED ? 'hung' : 'broken' });
        else resolve({ outcome: answer.overallCode === 'OK' ? 'passed' : 'refused' });
      });
    });
  }

  async #reserve() {
    const held = await this.#post('api', '/v1/reserve', { rule: 'slots' });
    if (held.outcome !== 'passed') return held;
    await sleep(100);
    const { outcome } = await this.#post('api', '/v1/settle', { reservation: held.answer.reservation });
    // One that was made during an outage is known to one worker only.
    return { outcome: outcome === 'status 410' && held.answer.degraded ? 'shed' : outcome };
  }

  async #leave(via, afterMs) {
    const outgoing = request(`${this.urls[via]}/slow`, { agent: false, headers: { 'x-ms': 3_600_000 } });
    outgoing.on('error', () => {}).end();
    await sleep(afterMs);
    outgoing.destroy();
    return { outcome: 'left' };
  }

  async #post(via, path, json) {
    const { outcome, answer } = await this.#send(via, path, { 'content-type': 'application/json' }, json);
    return { outcome: answer?.allowed === false ? 'refused' : outcome, answer };
  }

  async #send(via, path, headers, json) {
    const options = { agent: this.#agent, method: json ? 'POST' : 'GET', headers };
    const response = await new Promise((resolve, reject) => {
      request(this.urls[via] + path, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) }, resolve)
        .on('error', reject)
        .end(JSON.stringify(json));
    });
    const { statusCode } = response;
    const isOwnError = statusCode === 500 && headers['x-status'] !== 500;
    const outcome = (isOwnError ? undefined : OUTCOMES[statusCode]) ?? `status ${statusCode}`;
    return { outcome, answer: JSON.parse((await text(response)) || 'null') };
  }
}
