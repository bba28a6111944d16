// These scripts seldom run and do no arithmetic, so they are written directly in Lua.
import type { Limit, ListedCounter } from '../store.js';
import type { RedisConnection } from './clients.js';
import { type KeySpace, keyOfSuffix } from './keys.js';

/** A restricted ACL user may not run INFO, and then gets an empty reply. */
const READ_SETTINGS = `
local info = redis.pcall('INFO', 'persistence', 'memory')
return type(info) == 'string' and info or ''`;

/** Copies one page of a scan from the prefix KEYS[1] to KEYS[2], and returns the next cursor. */
const COPY_COUNTERS = `
local from, to = KEYS[1], KEYS[2]
local page = redis.call('SCAN', ARGV[1], 'MATCH', (from:gsub('[%*%?%[%]\\]', '\\%0')) .. '[:;]*', 'COUNT', 1000)
local function usage(key)
  local state = redis.call('GET', key)
  return state and #state == 32 and (struct.unpack('<d', state, 9)) or -1
end
for _, key in ipairs(page[2]) do
  local suffix = key:sub(#from + 1)
  if usage(key) > usage(to .. suffix) then
    redis.call('COPY', key, to .. suffix, 'REPLACE')
    redis.call('COPY', from .. '+' .. suffix, to .. '+' .. suffix, 'REPLACE')
  end
end
return page[1]`;

/**
 * Returns one page of a scan for keys that start with KEYS[1] and then one of ARGV[3] and on, which all start with ARGV[2].
 * The page is JSON: the next cursor and the counters. A scan visits every key, so one scan serves all the prefixes.
 */
const LIST_QUOTAS = `
local root = KEYS[1]
local page = redis.call('SCAN', ARGV[1], 'MATCH', ((root .. ARGV[2]):gsub('[%*%?%[%]\\]', '\\%0')) .. '*', 'COUNT', 2000)
local found, prefixes, sub = { page[1] }, { unpack(ARGV, 3) }, string.sub
local longest = 0
for _, prefix in ipairs(prefixes) do longest = math.max(longest, #prefix) end
local isWanted = setmetatable({}, { __index = function(known, start)
  known[start] = false
  for _, prefix in ipairs(prefixes) do known[start] = known[start] or sub(start, 1, #prefix) == prefix end
  return known[start]
end })
for _, key in ipairs(page[2]) do
  local isQuota = isWanted[sub(key, #root + 1, #root + longest)] and key:find('^[^:]*:q%d+[:;]', #root + 1)
  local state = isQuota and redis.call('GET', key)
  if state and #state == 32 then
    local time, used, _, expiresAt = struct.unpack('<dddd', state)
    found[#found + 1] = string.format('%.17g %.17g %.17g %s', time, used, expiresAt, key:sub(#root + 1))
  end
end
return cjson.encode(found)`;
const LISTED = /^(\S+) (\S+) (\S+) ([^:]*):q\d+([:;].*)$/s;

const READ_LAST_WRITE = `
local checkpoint = redis.call('GET', KEYS[1])
return checkpoint and string.format('%d', (struct.unpack('<d', checkpoint, 9))) or '0'`;

const COPY_BANS = `
local life = math.max(redis.call('PTTL', KEYS[1]), redis.call('PTTL', KEYS[2]))
if life > 0 then
  redis.call('ZUNIONSTORE', KEYS[2], 2, KEYS[1], KEYS[2], 'AGGREGATE', 'MAX')
  redis.call('PEXPIRE', KEYS[2], string.format('%d', life))
end
return ''`;

/** Returns the server's settings under which it can lose usage, each with its fix. */
export async function readUnsafeSettings(connection: RedisConnection, space: KeySpace): Promise<string[]> {
  const info = String(await connection.evaluate(READ_SETTINGS, [space.instances()], []));
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
  const policy = field('maxmemory_policy') ?? 'noeviction';
  const unsafe: string[] = [];
  if (field('aof_enabled') === '0') unsafe.push('appendonly is no (set it to yes)');
  if (policy !== 'noeviction' && field('maxmemory') !== '0')
    unsafe.push(`maxmemory-policy is ${policy} (set it to noeviction)`);
  return unsafe;
}

/** Resolves to the serial number in an instance's checkpoint, or to 0 if it has none. */
export function readLastWrite(connection: RedisConnection, key: string, timeout: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`Redis did not answer within ${timeout} ms`)), timeout);
    connection
      .evaluate(READ_LAST_WRITE, [key], [])
      .then((serial) => resolve(Number(String(serial))), reject)
      .finally(() => clearTimeout(timer));
  });
}

/** Yields the quota counters whose scope starts with one of `prefixes` and that outlast `now`, a page of a scan at a time. */
export async function* listQuotas(
  connection: RedisConnection,
  space: KeySpace,
  prefixes: readonly string[],
  now: number,
): AsyncGenerator<ListedCounter[]> {
  let cursor = '0';
  do {
    const [next, ...lines]: string[] = JSON.parse(
      String(await connection.evaluate(LIST_QUOTAS, [space.root], [cursor, commonStart(prefixes), ...prefixes])),
    );
    cursor = next as string;
    yield lines.flatMap((line) => {
      const [, time, used, expiresAt, scope = '', suffix = ''] = LISTED.exec(line) ?? [];
      if (Number(expiresAt) <= now) return [];
      return { scope, key: keyOfSuffix(suffix), used: Number(used), time: Number(time) };
    });
  } while (cursor !== '0');
}

/** Copies the counters and bans of one limit to another, a page at a time. The larger usage wins. */
export async function copyUsage(connection: RedisConnection, space: KeySpace, from: Limit, to: Limit): Promise<void> {
  let cursor = '0';
  do cursor = String(await connection.evaluate(COPY_COUNTERS, [space.counters(from), space.counters(to)], [cursor]));
  while (cursor !== '0');
  await connection.evaluate(COPY_BANS, [space.bans(from), space.bans(to)], []);
}

function commonStart([first = '', ...others]: readonly string[]): string {
  let start = first;
  while (!others.every((text) => text.startsWith(start))) start = start.slice(0, -1);
  return start;
}
