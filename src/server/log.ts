import { pino } from 'pino';
import { isShared, type Store } from '../stores/store.js';

export interface Log {
  info(message: string, fields?: object): void;
  error(message: string, fields?: object): void;
  /** One line per `topic` in ten seconds, with a count of those left out, so that no flood of requests floods the log. */
  warn(topic: string, message: string, fields?: object): void;
}

const QUIET_MS = 10_000;

/** JSON lines on standard output, each with the fields of `base`. */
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

export function reportHealth(store: Store, log: Log): void {
  if (!isShared(store)) return;
  store.on('degraded', ({ error }) => log.warn('store', 'The shared store is away', { error: error.message }));
  store.on('recovered', ({ downMs }) => log.info('The shared store is back', { downMs }));
}
