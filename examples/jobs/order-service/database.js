// Stands in for a database: a pool of connections, with no bound on the queue for them.
import { setTimeout as sleep } from 'node:timers/promises';

export const CONNECTIONS = 8;
export const QUERY_MS = 160;

export function createDatabase() {
  const waiting = [];
  const database = {
    slowdown: 1,
    /** Queries that run or wait. */
    open: 0,
    async query() {
      if (++database.open > CONNECTIONS) await new Promise((resolve) => waiting.push(resolve));
      await sleep(QUERY_MS * database.slowdown);
      database.open--;
      waiting.shift()?.();
    },
  };
  return database;
}
