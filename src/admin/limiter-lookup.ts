import { OptionError } from '../base/errors.js';
import { mapInSteps } from '../base/in-steps.js';
import { flatCopy } from '../base/memo.js';
import type { GrantOptions, Limiter } from '../limiter/api.js';
import { displayName } from '../metrics/watchers.js';
import { hashedKey } from '../rules/keys/encoding.js';
import type { CallerCounters, CounterLookup, FoundCounter } from './target.js';

const MAX_REMEMBERED = 10_000;
const MAX_BANS = 1000;

/** Looks up keys in a limiter. Its keys may be credentials, so they are shown as hashes unless `showKeys` is set. */
export class LimiterLookup implements CounterLookup {
  readonly name: string;
  readonly dryRun = false;
  readonly keyAdvice = 'the key itself, since that hash has not been seen of late';
  private readonly limiter: Limiter;
  private readonly showsKeys: boolean;
  /** The map is in least-recently-shown order, so that the oldest key is evicted first. */
  private readonly keysByHash = new Map<string, string>();
  /** These keys have been banned through the API, or have been refused for a ban. */
  private readonly banned = new Set<string>();

  constructor(name: string, limiter: Limiter, showsKeys: boolean) {
    this.name = name;
    this.limiter = limiter;
    this.showsKeys = showsKeys;
  }

  /** Returns the key in the form that may be shown, and remembers it so that its hash can be looked up. */
  show(key: string): string {
    const hashed = hashedKey('key', key) ?? '';
    this.keysByHash.delete(hashed);
    this.keysByHash.set(hashed, flatCopy(key));
    if (this.keysByHash.size > MAX_REMEMBERED) this.keysByHash.delete(this.keysByHash.keys().next().value as string);
    return this.showsKeys ? key : hashed;
  }

  find(text: string, byName: boolean): CallerCounters | undefined {
    const isHash = !this.showsKeys && /^key#[\w-]{22}$/.test(text);
    const key = isHash ? this.keysByHash.get(text) : text;
    // Text that was meant for a rule may be a credential, which a limiter would write to its store unhashed.
    if (key === undefined || !(byName || this.keysByHash.has(hashedKey('key', key) ?? ''))) return undefined;
    return {
      rule: this.name,
      keys: [],
      inspect: () => this.read(key, !isHash),
      reset: (limit) => this.reset(key, limit),
      ban: (ms) => {
        this.noteBan(key);
        return this.limiter.block(key, ms);
      },
      grant: (limit, amount, id) => this.limiter.grant(key, amount as number, { limit, id } as GrantOptions<string>),
    };
  }

  noteBan(key: string): void {
    if (this.banned.add(key).size > MAX_BANS) this.banned.delete(this.banned.values().next().value as string);
  }

  knownBans(): Promise<{ key: string; leftMs: number }[]> {
    return mapInSteps([...this.banned], async (key) => {
      const leftMs = await this.banLeft(key);
      if (leftMs === 0) this.banned.delete(key);
      return { key: this.show(key), leftMs };
    });
  }

  /** A limiter forgets all of a key's limits at once, so one can be named only if it has no other. */
  private async reset(key: string, limit: unknown): Promise<void> {
    if (limit === undefined) return this.limiter.reset(key);
    const names = Object.keys(await this.limiter.usage(key)).map((name) => displayName(this.name, name));
    if (names.length > 1 || names[0] !== limit)
      throw new OptionError(
        `limit cannot be reset by itself, since the limiter ${this.name} resets all of them at once`,
      );
    const leftMs = await this.banLeft(key);
    await Promise.all([this.limiter.reset(key), leftMs > 0 && this.limiter.block(key, leftMs)]);
  }

  private async banLeft(key: string): Promise<number> {
    const { reason, retryAfterMs } = await this.limiter.peek(key, { cost: 0 });
    return reason === 'banned' ? retryAfterMs : 0;
  }

  private async read(key: string, guessed: boolean): Promise<FoundCounter[]> {
    const [usage, decision] = await Promise.all([this.limiter.usage(key), this.limiter.peek(key, { cost: 0 })]);
    return Object.entries(usage).map(([limit, { used, remaining, resetMs }]) => ({
      rule: this.name,
      limit: displayName(this.name, limit),
      key: this.show(key),
      tier: null,
      terms: null,
      used,
      remaining,
      resetMs,
      bannedMs: decision.reason === 'banned' ? decision.retryAfterMs : 0,
      dryRun: false,
      degraded: decision.degraded,
      guessed,
    }));
  }
}
