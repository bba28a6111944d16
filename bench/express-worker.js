// Measures what one middleware adds to a request, and prints the figures.
//
// Requests go through Node's parser, Express and Node's response writer, but over connections in memory, because
// the kernel's share of a request varies by more than the middleware costs. Single requests with and without the
// middleware take turns, and the figure is the median difference between neighbours. That leaves out pauses for
// garbage collection. The contender `nothing` shows the method's own error.
import { createServer } from 'node:http';
import { Duplex } from 'node:stream';
import express from 'express';
import { median } from './lib/harness.js';
import { makeKeys } from './lib/keys.js';

const job = JSON.parse(process.argv[2]);
const REQUEST = Buffer.from('GET / HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n');
const CLIENTS = 250;
const WARM_UP_PAIRS = 10_000;
const PAIRS = 8000;
const limit = job.denied ? 1 : 1e6;

// Each with its defaults: keyed by address, in memory, with the three X-RateLimit headers.
const contenders = {
  headgate: async () => (await import('../dist/adapters/express.js')).rateLimit({ limit, per: '1h' }),
  'express-rate-limit': async () => (await import('express-rate-limit')).rateLimit({ limit, windowMs: 3_600_000 }),
  // The same effects on the request and the response, by the quickest means, with no limiter behind them.
  'headers alone': () => (request, response, next) => {
    Reflect.set(request, 'rateLimit', { key: Reflect.get(request, 'socket').remoteAddress });
    response.setHeader('X-RateLimit-Limit', '1000000');
    response.setHeader('X-RateLimit-Remaining', '999999');
    response.setHeader('X-RateLimit-Reset', '1800000000');
    next();
  },
  nothing: () => (_request, _response, next) => next(),
};

/** A keep-alive connection from an address of its own. */
class Connection extends Duplex {
  constructor(remoteAddress) {
    super({ decodeStrings: false });
    this.remoteAddress = remoteAddress;
  }

  /** Resolves to the response, which Node writes in one go. */
  call() {
    return new Promise((resolve) => {
      this.answered = resolve;
      this.push(REQUEST);
    });
  }

  _read() {}

  _writev([{ chunk }], done) {
    done();
    setImmediate(this.answered, chunk);
  }
}

/** Makes a function that sends the next client's request, and gives the microseconds that it took. */
function serve(middleware) {
  // The handler does the least that it can, so that a refusal gains next to nothing by skipping it.
  const app = express().use(middleware, (_request, response) => response.end('ok'));
  const server = createServer(app);
  const connections = makeKeys(CLIENTS).map((address) => new Connection(address));
  for (const connection of connections) server.emit('connection', connection);
  let sent = 0;
  return async (status) => {
    const start = performance.now();
    const response = await connections[sent++ % CLIENTS].call();
    const took = (performance.now() - start) * 1000;
    if (!response.startsWith(status, 'HTTP/1.1 '.length)) throw new Error(`${job.contender} answered ${response}`);
    return took;
  };
}

const without = serve(contenders.nothing());
const limited = serve(await contenders[job.contender]());
for (let client = 0; client < CLIENTS; client++) await limited('200');

const pairs = [];
while (pairs.length < WARM_UP_PAIRS + PAIRS) {
  pairs.push([await without('200'), await limited(job.denied ? '429' : '200')]);
}
const measured = pairs.slice(WARM_UP_PAIRS);
const added = median(measured.map(([bare, full]) => full - bare));
console.log(JSON.stringify({ added, bare: median(measured.map(([bare]) => bare)) }));
process.exit();
