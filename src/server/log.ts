import { pino } from 'pino';
import type { Listenable } from '../base/events.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import { isShared, type Store, type StoreEvents, type UnpaidUsage } from '../stores/store.js';

export interface Log {
  info(message: string, fields?: object): void;
  error(message: string, fields?: object): void;
  /**
   * Logs at most one line per `topic` in ten seconds, with a count of those suppressed, so floods stay short. A line
   * with no topic is always logged.
   */
  warn(topic: string | undefined, message: string, fields?: object): void;
}

const QUIET_MS = 10_000;
const UNPAID_PER_LINE = 100;

/** Writes JSON lines to standard output. Every line has the fields of `base`. */
export function createLog(base: object | null = null): Log {
  // A line that cannot be written is dropped. On a full disk pino's own stream would throw, and then spin at exit.
  const output = process.stdout.on('error', () => {});
  const logger = pino(
    { base, formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime },
    output,
  );
  const topics = new Map<string, { until: number; suppressed: number }>();
  return {
    info: (message, fields = {}) => logger.info(fields, message),
    error: (message, fields = {}) => logger.error(fields, message),
    warn(topic, message, fields = {}) {
      if (topic === undefined) return logger.warn(fields, message);
      const now = performance.now();
      const last = topics.get(topic);
      if (last !== undefined && now < last.until) {
        last.suppressed++;
        return;
      }
      logger.warn({ ...fields, suppressed: last?.suppressed || undefined }, message);
      topics.set(topic, { until: now + QUIET_MS, suppressed: 0 });
    },
  };
}

/** Logs a store's events. With workers, only the primary warns about the settings of the store's server. */
export function reportHealth(store: Store, log: Log, isWorker = false): void {
  if (!(store instanceof MemoryStore) && !isShared(store)) return;
  (store as Listenable<Pick<StoreEvents, 'warning'>>).on('warning', ({ code, message }) => {
    if (!isWorker || code !== 'unsafe-settings') log.warn(message, message, { code });
  });
  if (!isShared(store)) return;
  store.on('degraded', ({ error }) =>
    log.warn('store', `The shared store is unreachable: ${error.message.split('\n', 1)[0]}`, { error: error.message }),
  );
  store.on('recovered', ({ downMs }) => log.info('The shared store is back', { downMs }));
  store.on('unpaid', ({ usage }) => reportUnpaid(log, usage));
}

/** Names each counter, so that an operator can still bill for the usage. A rule's keys hold no credentials. */
export function reportUnpaid(log: Log, usage: readonly UnpaidUsage[]): void {
  for (let at = 0; at < usage.length; at += UNPAID_PER_LINE) {
    log.error('Usage from an outage could not be added to the shared store', {
      usage: usage.slice(at, at + UNPAID_PER_LINE),
    });
  }
}
