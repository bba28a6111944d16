import { invalid } from '../base/errors.js';
import { readKeyPart } from './keys.js';
import type { Visit } from './visit.js';

/** Reads what a request has in one of the places where an API key may be. */
export type KeyPlace = (visit: Visit) => string | undefined;

export const DEFAULT_KEY_PLACES: readonly string[] = ['header:X-API-Key', 'bearer'];

export function readKeyPlace(field: string, text: string): KeyPlace {
  if (/^bearer$/i.test(text)) return (visit) => visit.bearerToken;
  if (!/^(header|query)\s*:./i.test(text)) throw invalid(field, text, 'use header:NAME, query:NAME or bearer');
  const { source, name } = readKeyPart(field, text);
  return source === 'header' ? (visit) => visit.request.header(name) : (visit) => visit.query.get(name) ?? undefined;
}
