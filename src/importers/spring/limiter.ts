import { formatDuration, parseDuration } from '../../base/duration.js';
import type { PolicyDraft, PolicyPart } from '../draft.js';
import type { DraftRoute } from '../draft-route.js';
import type { ConfigField } from '../field.js';
import type { SpringDefinition } from './definition.js';

const RATES = ['replenishRate', 'burstCapacity', 'requestedTokens'];
const BY_ADDRESS = /(^|[a-z](?=[A-Z]))(ip|Ip|IP)(?![a-z])|[aA]ddr|[rR]emote/;
const BY_PRINCIPAL = /principal|jwt|auth/i;

/** Converts a `RequestRateLimiter` into a rule's key and limit. `gateway` holds the defaults for all such filters. */
export function readLimiter(
  { args, field }: SpringDefinition,
  gateway: ConfigField,
  route: DraftRoute,
  id: string,
  draft: PolicyDraft,
): PolicyPart | undefined {
  const limit =
    readRedisLimiter(args.get('redis-rate-limiter').or(unprefixedIn(args))) ??
    readBucket4j(args.get('bucket4j-rate-limiter'));
  if (limit === undefined) {
    field.note('Not carried over: a RequestRateLimiter whose rate is set in code. Add a rule for its route.');
  }
  const defaults = gateway.get('filter', 'request-rate-limiter');
  const deniesKeyless = args.get('deny-empty-key').or(defaults.get('deny-empty-key')).flag() ?? true;
  const key = readKey(args.get('key-resolver'), deniesKeyless, route, id, draft);
  const handled = ['redis-rate-limiter', 'bucket4j-rate-limiter', 'key-resolver', 'deny-empty-key', ...RATES];
  const usual = {
    'status-code': 'TOO_MANY_REQUESTS',
    'throw-on-limit': 'false',
    'rate-limiter': '#{@redisRateLimiter}',
  };
  args.noteUnhandled('RequestRateLimiter', handled, usual);
  defaults.noteUnhandled('request-rate-limiter', ['deny-empty-key', 'enabled']);
  const mayLack = key.some((part) => part !== 'ip' && part !== 'global');
  return limit && { key, onMissingKey: mayLack ? (deniesKeyless ? 'deny' : 'skip') : undefined, ...limit };
}

/** A key resolver is code, so the key can only be guessed from the resolver's name. */
function readKey(
  resolver: ConfigField,
  deniesKeyless: boolean,
  route: DraftRoute,
  id: string,
  draft: PolicyDraft,
): string[] {
  const bean = resolver.text()?.replace(/^#\{\s*@?|\s*\}$/g, '');
  const given = draft.keys.named([bean, id]) ?? draft.keys.unnamed();
  if (given !== undefined) return given;
  const how = `Give --key ${bean === undefined ? '' : `${bean}=`}KEY`;
  if (bean !== undefined && BY_ADDRESS.test(bean) && !BY_PRINCIPAL.test(bean)) {
    resolver.note(`By its name, ${bean} gives the client's address. ${how} if it does not.`);
  } else if ((bean === undefined || BY_PRINCIPAL.test(bean)) && deniesKeyless) {
    route.close(
      `Spring counts by the signed-in user, and refuses everyone else, unless code says otherwise. ${how}, such as ip.`,
    );
  } else {
    resolver.note(
      `The file does not say what ${bean ?? 'the key resolver'} gives, so the policy counts by address. ${how}.`,
    );
  }
  return ['ip'];
}

/** Reads rates that lack the `redis-rate-limiter` prefix. Spring ignores them, but their intent is clear. */
function unprefixedIn(args: ConfigField): ConfigField {
  const given = RATES.filter((name) => args.get(name).isSet);
  if (given.length === 0) return args.with(undefined);
  args.note(`Spring reads ${given.join(' and ')} only under redis-rate-limiter. The policy takes them as meant.`);
  return args.with(Object.fromEntries(given.map((name) => [name, args.get(name).value])));
}

function readRedisLimiter(config: ConfigField): PolicyPart | undefined {
  if (!config.isSet) return undefined;
  const rate =
    config.get('replenishRate').number(1) ?? config.get('replenishRate').fail('give the requests per second');
  const burst = config.get('burstCapacity').number() ?? 1;
  const cost = costOf(config);
  config.noteUnhandled('redis-rate-limiter', RATES);
  if (burst >= rate) return { limit: rate, per: '1s', burst, cost };
  if (burst > 0) {
    const spring = burst < rate / 2 ? ' Spring stores nothing for so small a bucket, and limits nobody.' : '';
    config.note(`burstCapacity is ${burst}, below replenishRate, so ${burst} pass in a second.${spring}`);
  }
  // Spring refills on whole seconds, so each second starts with a full bucket, and gets no more.
  return { algorithm: 'fixed-window', limit: burst, per: '1s', cost };
}

function readBucket4j(config: ConfigField): PolicyPart | undefined {
  if (!config.isSet) return undefined;
  const burst = config.get('capacity').number(1) ?? config.get('capacity').fail("give the bucket's size");
  const per = durationOf(config.get('refillPeriod')) ?? config.get('refillPeriod').fail('use a duration such as 1s');
  config.noteUnhandled('bucket4j-rate-limiter', ['capacity', 'refillPeriod', 'refillTokens', 'requestedTokens'], {
    refillStyle: 'GREEDY',
  });
  return { limit: config.get('refillTokens').number(1) ?? burst, per, burst, cost: costOf(config) };
}

function costOf(config: ConfigField): number | undefined {
  const cost = config.get('requestedTokens').number();
  return cost === 1 ? undefined : cost;
}

/** Converts `5s`, `PT5S` or bare milliseconds. A time of zero or less gives `undefined`, which means no deadline. */
export function durationOf(field: ConfigField): string | undefined {
  const text = field.text();
  if (text === undefined || /^(-|0+$)/.test(text)) return undefined;
  const ms = parseDuration(/^\d+$/.test(text) ? Number(text) : text.toLowerCase().replace(/^p(\d+d)?t?/, '$1'));
  if (ms === undefined) return field.fail('use a duration such as 5s');
  if (ms === 0) return undefined;
  const words = formatDuration(ms);
  return words.replace(/ milli\w+/, 'ms').replace(/ (\w)\w+/, '$1');
}
