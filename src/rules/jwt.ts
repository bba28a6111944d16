import { createPublicKey } from 'node:crypto';
import type { JWTVerifyGetKey, KeyObject } from 'jose';
import type { Clock } from '../base/clock.js';
import { OptionError } from '../base/errors.js';
import type { Eventually } from '../base/eventually.js';
import type { JwtSettings } from './schema/settings.js';

export type Claims = Readonly<Record<string, unknown>>;

export const JWT_ALGORITHMS: readonly string[] = [
  ...['HS', 'RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  'EdDSA',
  'Ed25519',
];

const MAX_REMEMBERED = 10_000;
/** So that a key that is withdrawn from the key set stops counting. */
const REMEMBER_MS = 60_000;
/** How long a key set that could not be read is left alone, so that requests neither flood it nor all wait for it. */
const KEY_SET_PAUSE_MS = 5000;

export function readPublicKey(field: string, pem: string): KeyObject {
  try {
    return createPublicKey(pem);
  } catch {
    throw new OptionError(`${field} is not a public key: use PEM text that starts with -----BEGIN PUBLIC KEY-----`);
  }
}

/** Gives a token's claims only if it verifies: anybody can write a token that does not. */
export class TokenVerifier {
  private readonly clock: Clock;
  private readonly verifyAnew: Promise<(token: string) => Promise<Claims>>;
  private warn: ((message: string) => void) | undefined;
  /** A signature check takes as long as a hundred decisions. */
  private readonly remembered = new Map<string, { claims: Claims; until: number }>();

  constructor(settings: JwtSettings, clock: Clock, warn: (message: string) => void) {
    this.clock = clock;
    this.warn = warn;
    this.verifyAnew = loadVerifier(settings, clock);
  }

  verify(token: string): Eventually<Claims | undefined> {
    const known = this.remembered.get(token);
    if (known !== undefined && this.clock.wallNow() < known.until) return known.claims;
    return this.verifyAndRemember(token);
  }

  private async verifyAndRemember(token: string): Promise<Claims | undefined> {
    const verify = await this.verifyAnew;
    try {
      const claims = await verify(token);
      const expiry = typeof claims.exp === 'number' ? claims.exp * 1000 : Infinity;
      if (this.remembered.size === MAX_REMEMBERED) this.remembered.clear();
      this.remembered.set(token, { claims, until: Math.min(expiry, this.clock.wallNow() + REMEMBER_MS) });
      return claims;
    } catch (error) {
      if (error instanceof KeySetError) {
        this.warn?.(`Cannot read the key set at jwt.jwksUrl, so tokens count as missing keys: ${error.message}`);
        this.warn = undefined;
      }
      return undefined;
    }
  }
}

class KeySetError extends Error {}

async function loadVerifier(settings: JwtSettings, clock: Clock): Promise<(token: string) => Promise<Claims>> {
  const { secret, publicKey, jwksUrl, ...checks } = settings;
  const jose = await import('jose');
  const fixed = publicKey === undefined ? new TextEncoder().encode(secret) : readPublicKey('jwt.publicKey', publicKey);
  const keyFor = jwksUrl === undefined ? () => fixed : remoteKeys(jose, new URL(jwksUrl), clock);
  return async (token) =>
    (await jose.jwtVerify(token, keyFor, { ...checks, currentDate: new Date(clock.wallNow()) })).payload;
}

/** Throws a `KeySetError` where the fault is not the token's. */
function remoteKeys(jose: typeof import('jose'), url: URL, clock: Clock): JWTVerifyGetKey {
  const { JOSENotSupported, JWKSMultipleMatchingKeys, JWKSNoMatchingKey } = jose.errors;
  const keySet = jose.createRemoteJWKSet(url);
  let pausedUntil = -Infinity;
  return async (header, token) => {
    if (!keySet.fresh && clock.now() < pausedUntil) throw new KeySetError('it failed a moment ago');
    try {
      return await keySet(header, token);
    } catch (error) {
      if ([JOSENotSupported, JWKSMultipleMatchingKeys, JWKSNoMatchingKey].some((kind) => error instanceof kind))
        throw error;
      pausedUntil = clock.now() + KEY_SET_PAUSE_MS;
      throw new KeySetError((error as Error).message);
    }
  };
}
