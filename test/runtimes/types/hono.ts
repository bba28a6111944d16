import { rateLimit } from 'headgate/hono';
import { Hono } from 'hono';

type Env = { Variables: { user: string } };

new Hono<Env>()
  .use(
    rateLimit({ limit: 1, per: '1m', key: (c) => c.req.header('user'), refuse: (c, { message }) => c.text(message) }),
  )
  .use(rateLimit<Env>({ limit: 1, per: '1m', key: (c) => c.get('user') }))
  .get('/', rateLimit({ gate: {}, refuse: () => {} }), (c) => c.json({ left: c.get('rateLimit')?.remaining }));
// @ts-expect-error
rateLimit<Env>({ limit: 1, per: '1m', cost: (c) => c.get('user') });
