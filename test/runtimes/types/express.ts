import express from 'express';
import { rateLimit } from 'headgate/express';

express().get(
  '/',
  rateLimit({ limit: 1, per: '1m', key: ({ path }) => path, refuse: (_request, response, why) => response.json(why) }),
  (request, response) => void response.send(request.rateLimit?.rule),
);
// @ts-expect-error
rateLimit({ limit: 1, per: '1m', cost: ({ path }) => path });
