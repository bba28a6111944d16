// One server on loopback. It tells its parent its port, and then its memory whenever asked.
import { once } from 'node:events';
import { createServer } from 'node:http';

const job = JSON.parse(process.argv[2]);

async function listen(handler) {
  const server = createServer({ keepAliveTimeout: 75_000 }, handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return server.address().port;
}

/** The real plugin decides, with as much of Fastify as it needs, and Express answers. */
async function underPressure(options) {
  const host = { decorate: (name, value) => Object.assign(host, { [name]: value }), addHook() {} };
  await (await import('@fastify/under-pressure')).default(host, options);
  return (_request, response, next) =>
    host.isUnderPressure() ? response.writeHead(503, { 'Retry-After': 10, 'Content-Length': 0 }).end() : next();
}

const guards = {
  headgate: async () => (await import('../dist/adapters/express.js')).rateLimit({ gate: {} }),
  none: () => (_request, _response, next) => next(),
  // The thresholds in its README, and ones chosen for this service and its latency bound.
  'under-pressure': () => underPressure({ maxEventLoopDelay: 1000, maxEventLoopUtilization: 0.98 }),
  'under-pressure, tuned': () => underPressure({ maxEventLoopDelay: 40, sampleInterval: 50 }),
};

const servers = {
  /** Each request needs one of a few workers for about `ms`, and waits in order for it even if its client has left. */
  pool({ workers, ms }) {
    const waiting = [];
    let busy = 0;
    let calls = 0;
    const work = () => {
      if (busy === workers || waiting.length === 0) return;
      const response = waiting.shift();
      busy++;
      const done = () => {
        busy--;
        response.end('ok');
        work();
      };
      // Multiples of the golden ratio spread the times evenly over ±25%.
      setTimeout(done, ms * (0.75 + ((calls++ * 0.618_034) % 1) / 2));
    };
    return listen((_request, response) => work(waiting.push(response)));
  },

  async gateway({ guard, upstream }) {
    const { policyFile } = await import('../dist/policy/schema.js');
    const { serve } = await import('../dist/server/serve.js');
    const route = { upstream, ...(guard === 'headgate' && { gate: { concurrency: 'adaptive' } }) };
    const policy = policyFile.parse({ rules: [], gateway: { listen: '127.0.0.1:0', routes: [route] } });
    return Number(new URL((await serve(policy, { info() {}, warn() {} })).url).port);
  },

  async express({ guard, ms }) {
    const { default: express } = await import('express');
    const burn = (_request, response) => {
      for (const end = performance.now() + ms; performance.now() < end; );
      response.end('ok');
    };
    return listen(express().use(await guards[guard](), burn));
  },
};

process.send(await servers[job.server](job));
process.on('disconnect', () => process.exit());
process.on('message', () => {
  gc();
  process.send(process.memoryUsage());
});
