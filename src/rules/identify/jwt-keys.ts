import type { CryptoKey, JWK } from 'jose';
import { toSpki } from '#crypto';
import { OptionError } from '../../base/errors.js';

export const JWT_ALGORITHMS: readonly string[] = [
  ...['HS', 'RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  'EdDSA',
  'Ed25519',
];

export const PUBLIC_KEY_ALGORITHMS: readonly string[] = JWT_ALGORITHMS.filter((name) => !name.startsWith('HS'));

/** These are Web Crypto's names for the families of algorithms. */
const KEY_TYPES: Readonly<Record<string, string>> = {
  RS: 'RSASSA-PKCS1-v1_5',
  PS: 'RSA-PSS',
  ES: 'ECDSA',
  Ed: 'Ed25519',
};

/** jose verifies with no shorter RSA key. */
const MIN_RSA_BITS = 2048;

/** Resolves to the key in the form that an algorithm needs, or to no key if the algorithm does not suit it. */
export type PublicKey = (algorithm: string) => Promise<CryptoKey[]>;

export function readPublicKey(field: string, pem: string): string {
  try {
    return toSpki(pem);
  } catch {
    throw new OptionError(`${field} is not a public key: use PEM text that starts with -----BEGIN PUBLIC KEY-----`);
  }
}

/** Takes a key as PEM or from a key set. jose's own functions for this would add 5 kB to a bundle. */
export function publicKeyOf(key: string | JWK): PublicKey {
  const byAlgorithm = new Map<string, CryptoKey[]>();
  return async (algorithm) => {
    const keys = byAlgorithm.get(algorithm) ?? (await importKey(key, algorithm).catch(() => []));
    byAlgorithm.set(algorithm, keys);
    return keys;
  };
}

/** Web Crypto refuses a key of another type or curve, a private key, and one that is not meant for signatures. */
async function importKey(key: string | JWK, algorithm: string): Promise<CryptoKey[]> {
  const bits = algorithm.slice(2);
  const name = KEY_TYPES[algorithm.slice(0, 2)] as string;
  const parameters = { name, hash: `SHA-${bits}`, namedCurve: `P-${bits === '512' ? 521 : bits}` };
  if (typeof key !== 'string' && (key.alg ?? algorithm) !== algorithm) return [];
  const imported = await (typeof key === 'string'
    ? crypto.subtle.importKey('spki', bytesOf(key), parameters, false, ['verify'])
    : // Runtimes disagree on the names of algorithms that a key may state, so `alg` has been compared above.
      crypto.subtle.importKey('jwk', { ...key, alg: undefined }, parameters, false, ['verify']));
  const { modulusLength = Infinity } = imported.algorithm as { modulusLength?: number };
  return modulusLength >= MIN_RSA_BITS ? [imported] : [];
}

function bytesOf(pem: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(pem.replace(/-----[^-]*-----/g, '')), (byte) => byte.charCodeAt(0));
}
