// These scripts serve the admin API. They do no arithmetic on limits, so they are written directly in Lua.
import type { ListedBan } from '../store.js';
import type { RedisConnection } from './clients.js';
import { type KeySpace, keyOfSuffix } from './keys.js';

/** Returns the members of each set, as JSON. The bans that end last come first, and a huge set is cut short. */
const LIST_BANS = `
local found = { '' }
for index, set in ipairs(KEYS) do
  for _, member in ipairs(redis.call('ZREVRANGE', set, 0, 19999)) do found[#found + 1] = index .. ' ' .. member end
end
return cjson.encode(found)`;
/** A member is a key as `keySuffix` writes it. Any other member is not a ban. */
const LISTED_BAN = /^(\d+) ([:;].*)$/s;

const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/** A topic is a hash by author, in which each note starts with the time at which it ends. */
const WRITE_NOTE = `${NOW}
redis.call('HSET', KEYS[1], ARGV[1], string.format('%d ', now + ARGV[3]) .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], math.max(ARGV[3] + 1, redis.call('PTTL', KEYS[1])))
return ''`;

const READ_NOTES = `${NOW}
local found = { '' }
local fields = redis.call('HGETALL', KEYS[1])
for at = 1, #fields, 2 do
  local endsAt, text = fields[at + 1]:match('^(%d+) (.*)$')
  if tonumber(endsAt) > now then found[#found + 1] = text else redis.call('HDEL', KEYS[1], fields[at]) end
end
return cjson.encode(found)`;

export async function listBans(
  connection: RedisConnection,
  space: KeySpace,
  scopes: readonly string[],
): Promise<ListedBan[]> {
  const sets = scopes.map((scope) => space.bans({ scope }));
  return readList(await connection.evaluate(LIST_BANS, sets, [])).flatMap((line) => {
    const [, index, suffix = ''] = LISTED_BAN.exec(line) ?? [];
    const scope = scopes[Number(index) - 1];
    return scope === undefined ? [] : { scope, key: keyOfSuffix(suffix) };
  });
}

export async function writeNote(
  connection: RedisConnection,
  space: KeySpace,
  topic: string,
  author: string,
  text: string,
  lifeMs: number,
): Promise<void> {
  await connection.evaluate(WRITE_NOTE, [space.notes(topic)], [author, text, `${lifeMs}`]);
}

export async function readNotes(connection: RedisConnection, space: KeySpace, topic: string): Promise<string[]> {
  return readList(await connection.evaluate(READ_NOTES, [space.notes(topic)], []));
}

/** Each list starts with an empty item, because `cjson` would write an empty list as an object. */
function readList(reply: unknown): string[] {
  return (JSON.parse(String(reply)) as string[]).slice(1);
}
