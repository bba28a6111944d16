// An Express app under soak, which tells where it listens as `headgate serve` does.
import express from 'express';
import { rateLimit } from '../dist/adapters/express.js';
import { createAdmin } from '../dist/admin/index.js';
import { loadPolicy } from '../dist/policy/index.js';
import { GATE, TOKEN, work } from './soak-policy.js';

const policy = await loadPolicy(process.argv[2]);
// With no listener, each outage would be reported on standard error, where the soak expects nothing.
policy.store.on('degraded', () => {});
const middleware = { rules: rateLimit({ policy }), slow: rateLimit({ gate: GATE }) };
const app = express()
  .use('/admin', createAdmin({ middleware, token: TOKEN }))
  .use(middleware.rules)
  .use('/slow', middleware.slow)
  .use(work);
const server = app.listen(0, '127.0.0.1', () => {
  const url = `http://127.0.0.1:${server.address().port}`;
  console.log(JSON.stringify({ listener: 'middleware', url }));
  console.log(JSON.stringify({ listener: 'admin', url: `${url}/admin` }));
});
process.once('SIGTERM', () => server.close(() => policy.store.close()));
