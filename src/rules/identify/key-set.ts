import type { CryptoKey, JSONWebKeySet, JWSHeaderParameters } from 'jose';
import { type Clock, TIMERS_END_WITH_REQUEST } from '../../base/clock.js';
import { readJsonResponse } from '../../base/json-response.js';
import { isRecord } from '../../base/options.js';
import { PUBLIC_KEY_ALGORITHMS, publicKeyOf } from './jwt-keys.js';

/**
 * This is the least time between two reads that unknown keys ask for, so that forged tokens cannot flood the issuer.
 */
export const KEY_SET_RETRY_MS = 5000;
/** A set of this age is read again, so that a key that was withdrawn stops counting. At twice the age, tokens wait. */
const REFRESH_MS = 5 * 60_000;
/** The last good set is used for this long while a new one cannot be read. */
const KEEP_MS = 24 * 3_600_000;
const TIMEOUT_MS = 5000;
/** So many tokens may wait out one pause between reads. They wait before any limit has counted them. */
const MAX_WAITING = 1000;

type KeyFinder = (header: JWSHeaderParameters) => Promise<CryptoKey[]>;

interface PendingRead {
  readonly result: Promise<boolean>;
  /** A read that has not even timed out by then has been cancelled. */
  readonly deadline: number;
}

/** Holds an issuer's JSON Web Key Set, kept through its outages. */
export class KeySet {
  readonly url: string;
  private readonly clock: Clock;
  private readonly warn: (message: string) => void;
  private hasFailed = false;
  private findKeys: KeyFinder | undefined = undefined;
  private reading: PendingRead | undefined = undefined;
  private readAt = -Infinity;
  private pausedUntil = -Infinity;
  private readsBegun = 0;
  /** The number of the last read that succeeded. */
  private lastGoodRead = 0;
  private waiting = 0;

  constructor(url: string, clock: Clock, warn: (message: string) => void) {
    this.url = url;
    this.clock = clock;
    this.warn = warn;
  }

  /** The number of the next read to begin, which is the first that is sure to find a key that is published by now. */
  get nextRead(): number {
    return this.readsBegun + 1;
  }

  /** Resolves to the keys that may have signed a token with this header. */
  async candidatesFor(header: JWSHeaderParameters): Promise<CryptoKey[]> {
    const age = this.clock.now() - this.readAt;
    if (age >= REFRESH_MS) {
      const refreshed = this.refresh();
      // Once an outage is known, requests that the kept keys can serve do not wait for each further attempt.
      // On Cloudflare Workers they must, since a read is cancelled when the request that began it ends.
      if (TIMERS_END_WITH_REQUEST || age >= (this.hasFailed ? KEEP_MS : 2 * REFRESH_MS)) await refreshed;
    }
    if (this.findKeys !== undefined && this.clock.now() - this.readAt >= KEEP_MS) {
      this.findKeys = undefined;
      this.warn('The key set at jwt.jwksUrl was last read 24 hours ago, so no token can be verified.');
    }
    return this.findKeys?.(header) ?? [];
  }

  /** Resolves to true once this read or a later one has succeeded, and to false in an outage or if too many wait. */
  async waitForRead(read: number): Promise<boolean> {
    while (this.lastGoodRead < read) {
      const pause = this.pausedUntil - this.clock.now();
      if (pause > 0 && !this.hasFailed) {
        if (++this.waiting > MAX_WAITING) break;
        await new Promise<void>((resolve) => this.clock.after(pause, resolve));
      } else if (!(await this.refresh())) break;
    }
    return this.lastGoodRead >= read;
  }

  /** Reads the set unless that is paused, and resolves to whether it was read anew. */
  refresh(): Promise<boolean> {
    const now = this.clock.now();
    if (this.reading !== undefined && now < this.reading.deadline) return this.join(this.reading);
    if (now < this.pausedUntil) return Promise.resolve(false);
    const result = this.read().finally(() => {
      if (this.reading?.result === result) this.reading = undefined;
    });
    this.reading = { result, deadline: now + 2 * TIMEOUT_MS };
    return result;
  }

  /** Waits for another request's read. On Cloudflare Workers that never ends if its client left, so it has a deadline. */
  private async join({ result, deadline }: PendingRead): Promise<boolean> {
    const wasRead = await new Promise<boolean | undefined>((resolve) => {
      const cancel = this.clock.after(deadline - this.clock.now(), () => resolve(undefined));
      void result.then(resolve).then(cancel);
    });
    return wasRead ?? this.refresh();
  }

  private async read(): Promise<boolean> {
    const wasDue = this.clock.now() - this.readAt >= REFRESH_MS;
    const number = ++this.readsBegun;
    this.waiting = 0;
    try {
      this.findKeys = await keyFinder(await download(this.url));
      this.readAt = this.clock.now();
      this.lastGoodRead = number;
      this.hasFailed = false;
    } catch (error) {
      if (!this.hasFailed) this.warnOfOutage(error as Error);
      this.hasFailed = true;
    }
    // A routine read does not hold back the one that a new key asks for just after it.
    if (this.hasFailed || !wasDue) this.pausedUntil = this.clock.now() + KEY_SET_RETRY_MS;
    return !this.hasFailed;
  }

  private warnOfOutage({ message, cause }: Error): void {
    const effect =
      this.findKeys === undefined ? 'no token can be verified yet' : 'its last keys serve for up to 24 hours';
    const reason = (cause as NodeJS.ErrnoException | undefined)?.code ?? message;
    this.warn(`Cannot read the key set at jwt.jwksUrl, so ${effect}: ${reason}`);
  }
}

async function download(url: string): Promise<JSONWebKeySet> {
  const headers = { accept: 'application/json, application/jwk-set+json' };
  const response = await fetch(url, { headers, redirect: 'manual', signal: AbortSignal.timeout(TIMEOUT_MS) });
  return (await readJsonResponse(response)) as JSONWebKeySet;
}

/** A key is a candidate if it suits the token's algorithm, unless both have a `kid` and these differ. */
async function keyFinder(keySet: JSONWebKeySet): Promise<KeyFinder> {
  if (!Array.isArray(keySet?.keys)) throw new Error('it has no list of keys');
  const keys = keySet.keys.filter(isRecord).map((key) => ({ id: key.kid, importFor: publicKeyOf(key) }));
  const findKeys: KeyFinder = async ({ alg, kid }) => {
    const named = keys.filter(({ id }) => id === undefined || kid === undefined || id === kid);
    return (await Promise.all(named.map(({ importFor }) => importFor(alg as string)))).flat();
  };
  for (const alg of PUBLIC_KEY_ALGORITHMS) if ((await findKeys({ alg })).length > 0) return findKeys;
  // An issuer always signs with some key, so this is a fault of its server.
  throw new Error('it has no key that can verify a token');
}
