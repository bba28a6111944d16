// The soak's calls to a gateway over HTTP/2, gRPC and WebSocket. Each resolves to its outcome.
import { once } from 'node:events';
import { connect } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as grpc from '@grpc/grpc-js';
import { WebSocket } from 'ws';
import { echoClient } from '../test/grpc/echo.js';
import { PACED } from './soak-policy.js';

export const PATIENCE_MS = 15_000;
/** A paced stream moves this many times its limit's burst. */
const BURSTS = 3;

export class StreamClients {
  #session;

  constructor(url) {
    this.url = url;
    this.echo = echoClient(grpc, new URL(url).host, { 'grpc.use_local_subchannel_pool': 1 });
  }

  async count(rule, key) {
    const { status } = await answerOf(this.#request(`/${rule}`, { 'x-key': key }));
    return { outcome: { 200: 'passed', 429: 'refused' }[status] ?? `status ${status}` };
  }

  async download(key) {
    const bytes = BURSTS * PACED.bytes.burst;
    const began = performance.now();
    const { status, body } = await answerOf(this.#request('/paced', { 'x-key': key, 'x-bytes': bytes }));
    if (status !== 200) return { outcome: `status ${status}` };
    return body.length === bytes ? paced(PACED.bytes, began) : { outcome: 'broken' };
  }

  /** Resets a download while it is being paced. */
  async leaveDownload(key, afterMs) {
    const stream = this.#request('/paced', { 'x-key': key, 'x-bytes': 100 * PACED.bytes.burst });
    await sleep(afterMs);
    stream.resume().close(8);
    return { outcome: 'left' };
  }

  unary(key) {
    return new Promise((resolve) => {
      this.echo.Unary({ text: key }, metadataOf(key), deadline(), (error, note) =>
        resolve({ outcome: error ? outcomeOf(error) : note.text === key ? 'passed' : 'a wrong answer' }),
      );
    });
  }

  /** Sends a gRPC stream of messages, and cancels it after `leaveAfterMs` if that is given. */
  async chat(key, leaveAfterMs) {
    const [began, count] = [performance.now(), BURSTS * PACED.messages.burst];
    const call = this.echo.Chat(metadataOf(key), deadline());
    for (let sent = 0; sent < count; sent++) call.write({ text: key });
    if (leaveAfterMs === undefined) call.end();
    else setTimeout(() => call.cancel(), leaveAfterMs);
    const echoed = await call.toArray().catch(outcomeOf);
    if (typeof echoed === 'string') return { outcome: echoed };
    return echoed.length === count ? paced(PACED.messages, began) : { outcome: 'messages were lost' };
  }

  async webSocket(key) {
    const [began, count] = [performance.now(), BURSTS * PACED.messages.burst];
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const socket = new WebSocket(`${this.url}/socket`, { headers: { 'x-key': key } });
    signal.onabort = () => socket.on('error', ignore).terminate();
    let echoed = 0;
    socket.on('message', () => ++echoed === count && socket.close(1000));
    await once(socket, 'open', { signal });
    for (let sent = 0; sent < count; sent++) socket.send(key);
    await once(socket, 'close', { signal });
    return echoed === count ? paced(PACED.messages, began) : { outcome: 'broken' };
  }

  close() {
    this.#session?.destroy();
    this.echo.close();
  }

  #request(path, headers) {
    if (this.#session?.closed !== false || this.#session.destroyed)
      this.#session = connect(this.url).on('error', ignore);
    const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
    return this.#session.request({ ':path': path, ...headers }, options).on('error', ignore);
  }
}

/** Reads the status and the body of an HTTP/2 stream. It rejects if the stream closes before it has a response. */
export async function answerOf(stream) {
  const [[head], body] = await Promise.all([
    Promise.race([once(stream, 'response'), once(stream, 'close').then(() => Promise.reject(new Error('Reset')))]),
    buffer(stream),
  ]);
  return { status: head[':status'], body };
}

/** `speed` is the stream's rate after its burst, as a share of the limit's. */
function paced({ limit, burst }, began) {
  return { outcome: 'passed', speed: ((BURSTS - 1) * burst * 1000) / (performance.now() - began) / limit };
}

function outcomeOf({ code }) {
  const { CANCELLED, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED } = grpc.status;
  return { [CANCELLED]: 'left', [DEADLINE_EXCEEDED]: 'hung', [RESOURCE_EXHAUSTED]: 'refused' }[code] ?? 'broken';
}

function metadataOf(key) {
  return grpc.Metadata.fromHttp2Headers({ 'x-key': key });
}

function deadline() {
  return { deadline: Date.now() + PATIENCE_MS };
}

function ignore() {}
