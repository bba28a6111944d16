import { sha256 } from '#crypto';
import { flatCopy } from '../../base/memo.js';
import { callerNameIn, clearKey, lookedUpKey } from '../keys/encoding.js';
import type { RequestView } from '../request/view.js';
import type { CallerSettings } from '../schema/settings.js';

export interface Caller extends CallerPlan {
  readonly name: string;
  /** The caller is counted under this key. */
  readonly key: string | undefined;
}

/** A credential is a caller's, or `unknown` if it belongs to nobody, or `unavailable` if the lookup cannot say. */
export type Found = Caller | 'unknown' | 'unavailable';

export type CallerPlan = Pick<CallerSettings, 'tier' | 'priority' | 'limits' | 'anchor'>;

export function createCaller(
  name: string,
  key: string | undefined,
  { tier, priority, limits, anchor }: CallerPlan,
): Caller {
  // A copy lies next to the object in memory. Among 100,000 callers, each part that lay apart would be a cache miss.
  return { name: flatCopy(name), key, tier, priority, limits, anchor };
}

/** Holds the callers that the policy lists, by their credentials. */
export class Callers {
  readonly byName = new Map<string, Caller>();
  private readonly byKey = new Map<string, Caller>();
  private readonly byKeyHash = new Map<string, Caller>();
  private readonly byCertificate = new Map<string, Caller>();
  private readonly settings = new Map<string, CallerSettings>();
  private byHashedName: ReadonlyMap<string, string> | undefined = undefined;

  add(name: string, settings: CallerSettings): void {
    const { apiKeys = [], apiKeyHashes = [], certificates = [] } = settings;
    const caller = createCaller(name, clearKey('caller', name), settings);
    this.byName.set(name, caller);
    this.settings.set(name, settings);
    for (const key of apiKeys) this.byKey.set(flatCopy(key), caller);
    for (const hash of apiKeyHashes) this.byKeyHash.set(hash, caller);
    for (const holder of certificates) this.byCertificate.set(holder, caller);
  }

  /** Returns the name of the caller that is counted under `key`, or else the key itself. */
  nameOf(key: string): string {
    this.byHashedName ??= new Map(
      [...this.byName.values()].flatMap(({ name, key: own }) => (own?.startsWith('caller#') ? [[own, name]] : [])),
    );
    return callerNameIn(key) ?? this.byHashedName.get(key) ?? key;
  }

  /** A caller that the policy does not list is taken as looked up, at the given tier. */
  withName(name: string, tier: string | undefined): Caller {
    return this.byName.get(name) ?? createCaller(name, lookedUpKey(name), { tier });
  }

  settingsOf({ name }: Caller): CallerSettings {
    return this.settings.get(name) as CallerSettings;
  }

  /** Returns the callers that have any of these credentials. */
  holdersOf({ apiKeys = [], apiKeyHashes = [], certificates = [] }: CallerSettings): Set<Caller> {
    const holders = [
      ...apiKeys.map((key) => this.withKey(key)),
      ...apiKeyHashes.map((hash) => this.byKeyHash.get(hash)),
      ...certificates.map((holder) => this.byCertificate.get(holder)),
    ];
    return new Set(holders.filter((caller) => caller !== undefined));
  }

  withKey(key: string | undefined): Caller | undefined {
    if (key === undefined) return undefined;
    const known = this.byKey.get(key);
    if (known !== undefined || this.byKeyHash.size === 0) return known;
    const caller = this.byKeyHash.get(sha256(key, 'hex'));
    // Each valid key is hashed only once.
    if (caller !== undefined) this.byKey.set(key, caller);
    return caller;
  }

  withCertificate(request: Pick<RequestView, 'certificateNames'>): Caller | undefined {
    // Reading a certificate is slow.
    if (this.byCertificate.size === 0) return undefined;
    return this.byCertificate.get(request.certificateNames?.find((name) => this.byCertificate.has(name)) ?? '');
  }
}
