import { type Duration, readDuration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { isRecord, readCount } from '../../base/options.js';

/** The options of every store that decides on a server. */
export interface ServerOptions {
  /** The deadline of a call. Default 1 s, and 250 ms for Redis. */
  timeout?: Duration | undefined;
  /** The deadline until the server has first answered. Default 5 s, and 2 s for Redis. */
  connectTimeout?: Duration | undefined;
  /** How many instances share each limit in an outage. Default: as many as were last seen alive. */
  instances?: number | undefined;
}

export interface ServerSettings {
  readonly timeout: number;
  readonly connectTimeout: number;
  readonly instances: number | undefined;
}

export const SERVER_FIELDS: readonly string[] = ['timeout', 'connectTimeout', 'instances'];

export function readServerOptions(
  { timeout, connectTimeout, instances }: ServerOptions,
  defaults = { timeout: 1000, connectTimeout: 5000 },
): ServerSettings {
  return {
    timeout: readDeadline('timeout', timeout ?? defaults.timeout),
    connectTimeout: readDeadline('connectTimeout', connectTimeout ?? defaults.connectTimeout),
    instances: instances === undefined ? undefined : readCount('instances', instances, 1),
  };
}

export function checkTlsOption(tls: unknown): void {
  if (tls !== undefined && tls !== true && !isRecord(tls))
    throw invalid('tls', tls, 'use true, or options such as { ca }');
}

function readDeadline(field: string, value: unknown): number {
  const ms = readDuration(field, value);
  if (ms < 1 || ms > 3_600_000) throw invalid(field, value, 'use from 1ms to 1h');
  return ms;
}
