import type { PolicyPart } from '../draft.js';
import type { ConfigField } from '../field.js';
import { redisStoreOf } from '../redis.js';
import { concat, type TextValue } from '../text-value.js';
import type { KongPlugin } from './entities.js';
import { durationOf } from './routes.js';

export const LIMIT_PLUGINS: readonly string[] = ['rate-limiting', 'rate-limiting-advanced'];

const PERIODS = {
  second: { algorithm: 'fixed-window', per: '1s' },
  minute: { algorithm: 'fixed-window', per: '1m' },
  hour: { algorithm: 'fixed-window', per: '1h' },
  day: { algorithm: 'fixed-window', per: '1d' },
  month: { algorithm: 'quota', per: 'month' },
  year: { algorithm: 'quota', per: 'year' },
};
const IDENTIFIERS = ['consumer', 'credential', 'consumer-group', 'ip', 'service', 'route', 'header', 'path'] as const;
const REDIS = ['host', 'port', 'database', 'username', 'password', 'ssl', 'ssl_verify', 'server_name', 'timeout'];
const COMMON_FIELDS = [
  'header_name',
  'path',
  'hide_client_headers',
  'redis',
  'sync_rate',
  ...REDIS.map((name) => `redis_${name}`),
];
const DEFAULTS = { error_code: '429', error_message: 'API rate limit exceeded' };

/** This describes how one instance of a rate-limiting plugin counts the requests that it applies to. */
export interface LimitPluginConfig {
  readonly limits: Record<string, PolicyPart>;
  readonly by: (typeof IDENTIFIERS)[number];
  /** This names the header or the path, if `by` is `header` or `path`. */
  readonly headerOrPath: string | undefined;
  readonly store: PolicyPart | undefined;
  readonly failsOpen: boolean;
  readonly hidesHeaders: boolean;
}

export function readLimitPlugin({ name, field, config }: KongPlugin): LimitPluginConfig {
  const isAdvanced = name === 'rate-limiting-advanced';
  const by = config.get(isAdvanced ? 'identifier' : 'limit_by').choice(IDENTIFIERS) ?? 'consumer';
  const headerOrPath =
    by === 'header' || by === 'path' ? config.get(by === 'header' ? 'header_name' : 'path') : undefined;
  const storage = config.get(isAdvanced ? 'strategy' : 'policy').choice(['local', 'cluster', 'redis']);
  if (storage === 'cluster')
    field.note("Not carried over: counting in Kong's database. For several instances, set store to a Redis URL.");
  return {
    limits: isAdvanced ? readWindows(config) : readPeriods(config),
    by,
    headerOrPath: headerOrPath && (headerOrPath.text() ?? headerOrPath.fail(`counting by ${by} needs it`)),
    store: storage === 'redis' ? readStore(config) : undefined,
    failsOpen: config.get('fault_tolerant').flag() ?? true,
    hidesHeaders: config.get('hide_client_headers').flag() ?? false,
  };
}

export function hasPeriod(config: ConfigField): boolean {
  return config.isMapping && Object.keys(PERIODS).some((period) => config.get(period).isSet);
}

function readPeriods(config: ConfigField): Record<string, PolicyPart> {
  const periods = Object.entries(PERIODS).filter(([period]) => config.get(period).isSet);
  if (periods.length === 0) config.fail(`give a limit for one of ${Object.keys(PERIODS).join(', ')}`);
  config.noteUnhandled(
    'rate-limiting',
    [...COMMON_FIELDS, ...Object.keys(PERIODS), 'limit_by', 'policy', 'fault_tolerant'],
    DEFAULTS,
  );
  return Object.fromEntries(
    periods.map(([period, { algorithm, per }]) => [period, { algorithm, limit: config.get(period).number(), per }]),
  );
}

function readWindows(config: ConfigField): Record<string, PolicyPart> {
  const [limits, sizes] = [config.get('limit').list(), config.get('window_size').list()];
  if (limits.length === 0 || limits.length !== sizes.length) config.get('limit').fail('give one for each window_size');
  const slides = config.get('window_type').choice(['sliding', 'fixed']) !== 'fixed';
  if (slides && config.get('disable_penalty').flag() !== true) {
    config.note('Kong counts refused requests against a sliding window. The policy does not, as with disable_penalty.');
  }
  const own = ['limit', 'window_size', 'window_type', 'identifier', 'strategy', 'namespace', 'disable_penalty'];
  config.noteUnhandled(
    'rate-limiting-advanced',
    [...COMMON_FIELDS, ...own, 'dictionary_name', 'lock_dictionary_name'],
    {
      ...DEFAULTS,
      retry_after_jitter_max: '0',
      enforce_consumer_groups: 'false',
    },
  );
  const windows: Record<string, { algorithm: string; limit: number; per: string }> = {};
  sizes.forEach((size, index) => {
    const seconds = size.number(1) as number;
    const per = seconds % 3600 === 0 ? `${seconds / 3600}h` : seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
    const limit = Math.min(limits[index]?.number() as number, windows[`per-${per}`]?.limit ?? Infinity);
    windows[`per-${per}`] = { algorithm: slides ? 'sliding-counter' : 'fixed-window', limit, per };
  });
  return windows;
}

/** Kong 3.6 moved the Redis settings under `redis`, and still reads the older flat names. */
function readStore(config: ConfigField): PolicyPart | undefined {
  const get = (name: string): ConfigField => config.get('redis', name).or(config.get(`redis_${name}`));
  const nodes = (kind: string): TextValue[] => [
    ...get(`${kind}_addresses`).texts(),
    ...get(`${kind}_nodes`)
      .list()
      .map((node) =>
        concat(node.get('host').or(node.get('ip')).setting() ?? '', ':', node.get('port').setting() ?? '6379'),
      ),
  ];
  const [cluster, sentinels] = [nodes('cluster'), nodes('sentinel')];
  if (!get('host').isSet && cluster.length + sentinels.length === 0) {
    config.note('The plugin names no Redis host. For several instances, set store to a Redis URL.');
    return undefined;
  }
  const tls = get('ssl').flag() ?? false;
  if (tls && get('ssl_verify').flag() !== true)
    config.note("Redis's certificate is verified, which Kong does not do by default.");
  const topology = ['cluster_addresses', 'cluster_nodes', 'sentinel_addresses', 'sentinel_nodes', 'sentinel_master'];
  config.get('redis').noteUnhandled('redis', [...REDIS, ...topology, 'read_timeout'], { sentinel_role: 'master' });
  return redisStoreOf({
    host: get('host'),
    port: get('port'),
    database: get('database'),
    username: get('username'),
    password: get('password'),
    tls,
    serverName: get('server_name'),
    timeout: durationOf(get('read_timeout').or(get('timeout'))),
    cluster,
    sentinels,
    master: get('sentinel_master'),
  });
}
