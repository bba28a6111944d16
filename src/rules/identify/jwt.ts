import type { CryptoKey, JWSHeaderParameters } from 'jose';
import { sha256 } from '#crypto';
import type { Clock } from '../../base/clock.js';
import { readDuration } from '../../base/duration.js';
import type { Eventually } from '../../base/eventually.js';
import type { JwtSettings } from '../schema/settings.js';
import { JWT_ALGORITHMS, PUBLIC_KEY_ALGORITHMS, type PublicKey, publicKeyOf, readPublicKey } from './jwt-keys.js';
import { KeySet } from './key-set.js';
import { type Claims, NO_TOKEN, type Token, UNCHECKED_TOKEN } from './token.js';

const MAX_CACHED = 10_000;
/** Tokens are verified again after this long, so that a key that is withdrawn from the key set stops counting. */
const CACHE_MS = 60_000;

/** `no-key` may change with a newer key set, and `rejected` will not. `unchecked` means that none could be had. */
type Verification = 'verified' | 'no-key' | 'rejected' | 'unchecked';

/** Gives a token's claims only if it verifies: anybody can write a token that does not. */
export class TokenVerifier {
  private readonly clock: Clock;
  private readonly settings: JwtSettings;
  private readonly toleranceMs: number;
  /** The algorithms that both suit the keys and are allowed. */
  private readonly algorithms: readonly unknown[];
  /** The bytes are a shared secret. */
  private readonly keys: KeySet | Uint8Array | PublicKey;
  private readonly jose = import('./jose.js');
  /** A signature check takes as long as a hundred decisions. */
  private readonly cache = new Map<string, { token: Token; until: number }>();
  /** The hashes of tokens for which the key set was read again in vain. These do not wait a second time. */
  private readonly waitedInVain = new Set<string>();

  /** It takes over the `previous` one's key set, so that a reload during an outage loses no key. */
  constructor(settings: JwtSettings, clock: Clock, warn: (message: string) => void, previous?: TokenVerifier) {
    const { secret, publicKey, jwksUrl, clockTolerance = '30s', algorithms = JWT_ALGORITHMS } = settings;
    this.clock = clock;
    this.settings = settings;
    this.algorithms = algorithms.filter((name) => PUBLIC_KEY_ALGORITHMS.includes(name) === (secret === undefined));
    this.toleranceMs = readDuration('jwt.clockTolerance', clockTolerance);
    if (secret !== undefined) this.keys = new TextEncoder().encode(secret);
    else if (jwksUrl === undefined) this.keys = publicKeyOf(readPublicKey('jwt.publicKey', publicKey as string));
    else if (previous?.keys instanceof KeySet && previous.keys.url === jwksUrl) this.keys = previous.keys;
    else this.keys = new KeySet(jwksUrl, clock, warn);
  }

  verify(text: string): Eventually<Token> {
    const cached = this.cache.get(text);
    return cached !== undefined && this.clock.wallNow() < cached.until ? cached.token : this.verifyAndCache(text);
  }

  private async verifyAndCache(text: string): Promise<Token> {
    const decoded = await this.decode(text).catch(() => undefined);
    // No key can help a token that has expired or is from another issuer, so such a token never waits for one.
    if (decoded === undefined || !this.accepts(decoded.claims)) return NO_TOKEN;
    const { header, claims } = decoded;
    const result = await this.verifySignature(text, header);
    if (result !== 'verified') return result === 'unchecked' ? UNCHECKED_TOKEN : NO_TOKEN;
    const token: Token = { kind: 'verified', claims };
    const expiry = typeof claims.exp === 'number' ? claims.exp * 1000 + this.toleranceMs : Infinity;
    if (this.cache.size === MAX_CACHED) this.cache.clear();
    this.cache.set(text, { token, until: Math.min(expiry, this.clock.wallNow() + CACHE_MS) });
    return token;
  }

  private async decode(token: string): Promise<{ header: JWSHeaderParameters; claims: Claims } | undefined> {
    const { decodeJwt, decodeProtectedHeader } = await this.jose;
    const header: JWSHeaderParameters = decodeProtectedHeader(token);
    // With `b64: false`, the signature would be of the payload as it is written, and not of the claims (RFC 7797).
    return this.algorithms.includes(header.alg) && header.b64 !== false
      ? { header, claims: decodeJwt(token) }
      : undefined;
  }

  /** Checks the registered claims of RFC 7519, whose times are in seconds. */
  private accepts({ iss, aud, iat = 0, nbf = -Infinity, exp = Infinity }: Claims): boolean {
    const { issuer, audience } = this.settings;
    if (typeof iat !== 'number' || typeof nbf !== 'number' || typeof exp !== 'number') return false;
    const now = this.clock.wallNow();
    const isCurrent = nbf * 1000 - this.toleranceMs <= now && now < exp * 1000 + this.toleranceMs;
    const isFromIssuer = issuer?.some((name) => name === iss) ?? true;
    return isCurrent && isFromIssuer && (audience?.some((name) => [aud].flat().includes(name)) ?? true);
  }

  private async verifySignature(token: string, header: JWSHeaderParameters): Promise<Verification> {
    const { keys } = this;
    if (keys instanceof KeySet) return this.verifyByKeySet(token, header, keys);
    return this.verifyByKeys(token, keys instanceof Uint8Array ? [keys] : await keys(header.alg as string));
  }

  /** A token that no key verifies may be signed with a new key, so only a read that began after it came can refute it. */
  private async verifyByKeySet(token: string, header: JWSHeaderParameters, keys: KeySet): Promise<Verification> {
    const { nextRead } = keys;
    const attempt = async (): Promise<Verification> => this.verifyByKeys(token, await keys.candidatesFor(header));
    const first = await attempt();
    if (first !== 'no-key') return first;
    const hash = sha256(token, 'base64url');
    if (this.waitedInVain.has(hash)) return (await keys.refresh()) ? attempt() : first;
    if (!(await keys.waitForRead(nextRead))) return 'unchecked';
    const second = await attempt();
    if (this.waitedInVain.size === MAX_CACHED) this.waitedInVain.clear();
    if (second === 'no-key') this.waitedInVain.add(hash);
    return second;
  }

  private async verifyByKeys(token: string, keys: readonly (CryptoKey | Uint8Array)[]): Promise<Verification> {
    const { compactVerify, JWSSignatureVerificationFailed } = await this.jose;
    for (const key of keys) {
      try {
        await compactVerify(token, key);
        return 'verified';
      } catch (error) {
        if (!(error instanceof JWSSignatureVerificationFailed)) return 'rejected';
      }
    }
    return 'no-key';
  }
}
