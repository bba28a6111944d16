// Every caller acts as the one account at the provider, so the provider cannot keep one caller's files, batches and
// responses from another. An object's id cannot be guessed, so it is safe for as long as nobody can list it.
import type { RequestContext } from '../../../rules/request/context.js';
import { readPath, type Segments } from '../../../rules/request/path.js';

/** Providers' ids have a prefix and a long random part, as in `file-…`, `resp_…` and `msgbatch_…`. */
const OBJECT_ID = /^[a-z]+[-_][A-Za-z\d]{16,}$/;
/** A GET of one of these opens a WebSocket, and lists nothing. */
const WEBSOCKET_ENDPOINTS = new Set<string | undefined>(['realtime', 'responses']);

/** Returns whether a request reads or deletes anything but the list of models, or an object whose id the caller knows. */
export function mayReachOthersData({ request }: RequestContext, path: string): boolean {
  const { method } = request;
  if (method !== 'GET' && method !== 'HEAD' && method !== 'DELETE') return false;
  const isSafe = (segments: Segments): boolean => {
    const end = segments.slice(-3);
    if (end.some((segment) => OBJECT_ID.test(segment))) return true;
    return method !== 'DELETE' && (end.includes('models') || WEBSOCKET_ENDPOINTS.has(end.at(-1)));
  };
  return !readPath(path)?.exact.every(isSafe);
}
