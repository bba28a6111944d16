import { rateLimit } from 'headgate/fetch';

export const GET = rateLimit({ limit: 1, per: '1h' }, () => new Response('served'));
