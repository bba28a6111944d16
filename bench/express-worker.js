// Measures what one middleware adds to a request, and prints the figures.
//
// Single requests with and without the middleware take turns, and the figure is the median difference between
// neighbours. That leaves out pauses for garbage collection. The contender `nothing` shows the method's own error.
import { createServer } from 'node:http';
import express from 'express';
import { median } from './lib/harness.js';
import { CLIENTS, connectTo } from './lib/in-memory.js';

const job = JSON.parse(process.argv[2]);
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

// The handler does the least that it can, so that a refusal gains next to nothing by skipping it.
const serve = (middleware) =>
  connectTo(createServer(express().use(middleware, (_request, response) => response.end('ok'))));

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
