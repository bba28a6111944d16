import { hash } from 'node:crypto';
import type { HeaderReader } from '../signals/retry-after.js';

const CREDENTIALS = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key', 'private-token', 'cookie'];

/** The key of one caller of `server`. It reaches events and shared stores, so it holds the credential as a hash. */
export function withCredential(server: string, header: HeaderReader): string {
  const credentials = CREDENTIALS.map((name) => header(name));
  if (!credentials.some(Boolean)) return server;
  return `${server}#${hash('sha256', credentials.join('\n'), 'base64url').slice(0, 22)}`;
}
