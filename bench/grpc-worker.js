// Measures what one interceptor adds to a call on loopback, and prints the figures.
//
// Client and server share this process. Single calls with and without the interceptor take turns, and the figure is
// the median difference between neighbours, which includes the client's reading of any figures that are sent.
import grpc from '@grpc/grpc-js';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { createClientInterceptor, limitMessages, rateLimit } from '../dist/adapters/grpc/index.js';
import { echoClient, startEcho } from '../test/grpc/echo.js';
import { median } from './lib/harness.js';

const job = JSON.parse(process.argv[2]);
const WARM_UP_PAIRS = job.stream ? 50 : 6000;
const PAIRS = job.stream ? 50 : 1000;
const MESSAGES = job.stream ? 200 : 1;
const limit = job.denied ? 1 : 1e6;
const flexible = new RateLimiterMemory({ points: limit, duration: 3600 });
const addressOf = (call) => call.getPeer().replace(/:\d+$/, '');

function figuresOf({ remainingPoints, msBeforeNext }, metadata) {
  if (job.quiet) return metadata;
  metadata.set('x-ratelimit-limit', `${limit}`);
  metadata.set('x-ratelimit-remaining', `${remainingPoints}`);
  metadata.set('x-ratelimit-reset', `${Math.ceil((Date.now() + msBeforeNext) / 1000)}`);
  return metadata;
}

/** It sends the same figures and pushback, but no status details. */
function flexibleCalls(_, call) {
  let result;
  const refuse = (denial) => {
    const metadata = figuresOf(denial, new grpc.Metadata());
    metadata.set('grpc-retry-pushback-ms', `${denial.msBeforeNext}`);
    call.sendStatus({ code: grpc.status.RESOURCE_EXHAUSTED, details: 'Too many requests.', metadata });
  };
  const onReceiveMetadata = (metadata, next) =>
    flexible.consume(addressOf(call)).then((allowed) => {
      result = allowed;
      next(metadata);
    }, refuse);
  return new grpc.ServerInterceptingCall(call, {
    start: (next) => next({ onReceiveMetadata }),
    sendMetadata: (metadata, next) => next(figuresOf(result, metadata)),
  });
}

/** It holds nothing, which these messages never need. */
function flexibleMessages(_, call) {
  const address = addressOf(call);
  const onReceiveMessage = (message, next) => flexible.consume(address).then(() => next(message));
  return new grpc.ServerInterceptingCall(call, { start: (next) => next({ onReceiveMessage }) });
}

const contenders = {
  headgate: () => ({ server: [rateLimit({ limit, per: '1h', headers: job.quiet ? 'none' : 'x-ratelimit' })] }),
  'headgate messages': () => ({ server: [limitMessages({ limit, per: '1h' })] }),
  'headgate client': () => ({ client: [createClientInterceptor()] }),
  'rate-limiter-flexible': () => ({ server: [flexibleCalls] }),
  'rate-limiter-flexible messages': () => ({ server: [flexibleMessages] }),
};

/** Makes a function that makes one call, and gives the microseconds that it took for each message. */
async function serve({ server = [], client: interceptors = [] }) {
  const client = echoClient(grpc, (await startEcho(grpc, server, {})).address, { interceptors });
  const note = { text: 'hi' };
  function upload(done) {
    const call = client.Upload(done);
    for (let i = 0; i < MESSAGES; i++) call.write(note);
    call.end();
  }
  return async (code) => {
    const start = performance.now();
    const error = await new Promise((resolve) => (job.stream ? upload(resolve) : client.Unary(note, resolve)));
    const took = (performance.now() - start) * 1000;
    if ((error?.code ?? grpc.status.OK) !== code) throw new Error(`${job.contender} answered ${error}`);
    // The stream's closing must not fall into the next call's time.
    await new Promise(setImmediate);
    return took / MESSAGES;
  };
}

const without = await serve({});
const limited = await serve(contenders[job.contender]());
await limited(grpc.status.OK);

const pairs = [];
while (pairs.length < WARM_UP_PAIRS + PAIRS) {
  pairs.push([
    await without(grpc.status.OK),
    await limited(job.denied ? grpc.status.RESOURCE_EXHAUSTED : grpc.status.OK),
  ]);
}
const measured = pairs.slice(WARM_UP_PAIRS);
const added = median(measured.map(([bare, full]) => full - bare));
console.log(JSON.stringify({ added, bare: median(measured.map(([bare]) => bare)) }));
process.exit();
