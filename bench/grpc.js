import { fileURLToPath } from 'node:url';
import { compare, inOwnProcess, report } from './lib/harness.js';

const WORKER = fileURLToPath(new URL('grpc-worker.js', import.meta.url));

/** gRPC has no usual limiter, so the peers are the interceptors that one would write round the usual libraries. */
export async function grpc() {
  const added = (title, contenders, job) =>
    compare(contenders, (contender) => inOwnProcess(WORKER, { contender, ...job }).added).then((figures) =>
      report(title, figures, { unit: 'µs', best: Math.min }),
    );
  const limiters = ['headgate', 'rate-limiter-flexible'];
  await added('added to a unary call, allowed', limiters, {});
  await added('the same with no figures sent', limiters, { quiet: true });
  await added('added to a unary call, denied', limiters, { denied: true });
  await added('added to a message of a stream', ['headgate messages', 'rate-limiter-flexible messages'], {
    stream: true,
  });
  await added('added to a unary call by the client', ['headgate client'], {});
}
