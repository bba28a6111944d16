import { rateLimit } from 'headgate/fetch';

export const GET = rateLimit({ limit: 1, per: '1h', trustedProxies: { hops: 1 } }, (request) =>
  Response.json(request.rateLimit),
);
