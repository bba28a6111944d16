import { rateLimit } from 'headgate/koa';
import Koa from 'koa';

new Koa()
  .use(rateLimit({ limit: 1, per: '1m', key: ({ path }) => path, refuse: (context) => context.redirect('/') }))
  .use((context) => {
    // @ts-expect-error
    context.state.rateLimit?.left;
    context.body = context.state.rateLimit?.remaining;
  });
new Koa<{ user: string }>().use(rateLimit({ limit: 1, per: '1m', key: ({ state }) => state.user }));
// @ts-expect-error
rateLimit({ limit: 1, per: '1m', cost: ({ path }) => path });
