import Fastify from 'fastify';
import { rateLimit } from 'headgate/fastify';

const app = Fastify();
await app.register(rateLimit);
await app.register(rateLimit, { key: ({ id }) => id, trustedProxies: 'private' });
await app.register(rateLimit, { limit: 1, per: '1m', skip: ({ is404 }) => is404, refuse: (_, reply) => reply.send() });
app.rateLimit.on('decision', ({ rule }) => rule.length);
app.get('/a', { config: { rateLimit: false } }, (request) => request.rateLimit?.remaining);
app.get('/b', { config: { rateLimit: { priority: 'critical' } } }, () => '');
app.get('/c', { config: { rateLimit: { limit: 1, per: '1m', hook: 'preHandler', key: ({ ip }) => ip } } }, () => '');
// @ts-expect-error
await app.register(rateLimit, { limit: 1 });
// @ts-expect-error
await app.register(rateLimit, { limit: 1, per: '1m', key: (request) => request.path });
// @ts-expect-error
app.get('/d', { config: { rateLimit: { limit: 1 } } }, () => '');

await Fastify({ http2: true }).register(rateLimit, { limit: 1, per: '1m' });
