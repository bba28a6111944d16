import { expect, it } from 'vitest';
import { drill } from '../../examples/jobs/order-service/drill.js';
import { RABBITMQ, startRabbit } from '../consumers/brokers.js';

// The drill runs on real time. It is one test, so that a retry runs it again and does not judge the same result twice.
it.skipIf(!RABBITMQ)(
  'an order service at three times its capacity completes checkouts, sheds reports, recovers and stops cleanly',
  { timeout: 180_000 },
  async () => {
    const rabbit = await startRabbit();
    const result = await drill(`amqp://127.0.0.1:${rabbit.port}`, 4).finally(() => rabbit.stop());

    const counts = Object.values(result.phases).map(({ Checkout }) => Checkout);
    expect(counts.flatMap(Object.values).reduce((sum, count) => sum + count)).toBe(150);
    expect(counts.reduce((sum, { OK }) => sum + OK, 0) / 150).toBeGreaterThanOrEqual(0.99);

    const { overloaded, recovered } = result.phases;
    expect(Object.keys(overloaded.Report).toSorted()).toEqual(['OK', 'UNAVAILABLE']);
    expect(overloaded.Report.UNAVAILABLE).toBeGreaterThan(overloaded.Report.OK);
    expect(recovered.Report.OK).toBeGreaterThan(0.6 * overloaded.Report.OK);

    // No query is cut short by SIGTERM, and each message is either handled or left, once.
    const { exitCode, openQueries, messages } = result;
    expect({ exitCode, openQueries }).toEqual({ exitCode: 0, openQueries: 0 });
    expect(messages.handled).toBeGreaterThan(0);
    expect(messages.handled + messages.left).toBe(messages.sent);
  },
);
