// The Fastify stack that the gateway is compared with: Fastify, its rate limiter and its proxy, with their defaults.
import proxy from '@fastify/http-proxy';
import rateLimit from '@fastify/rate-limit';
import fastify from 'fastify';

const { port, upstream, limit } = JSON.parse(process.argv[2]);
const app = fastify();
await app.register(rateLimit, { max: limit, timeWindow: 3_600_000 });
await app.register(proxy, { upstream });
await app.listen({ host: '127.0.0.1', port });
