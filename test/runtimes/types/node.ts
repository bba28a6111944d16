import { createServer } from 'node:http';
import { rateLimit } from 'headgate/node';

createServer(
  rateLimit(
    { limit: 1, per: '1m', key: ({ url }) => url, refuse: (_request, response, { message }) => response.end(message) },
    (request, response) => response.end(request.rateLimit?.rule),
  ),
);
// @ts-expect-error
rateLimit({ limit: 1, per: '1m', key: (request) => request.query });
