import { unescape as percentDecode } from 'node:querystring';

/** A path's decoded segments, none of them empty. */
export type Segments = readonly string[];

const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/(?:[^/?#]*@)?([^/?#]*)/i;
const [SLASH, QUESTION_MARK, HASH, PERCENT, BACKSLASH, SEMICOLON] = [...'/?#%\\;'].map((mark) => mark.charCodeAt(0));
/** What `new URL(target, base)` takes for a host. */
const AUTHORITY = /^[/\\]{2,}[^/\\]*/;

/** Parts a request target that may be a whole URL, as one sent to a proxy is. */
export function splitTarget(target: string): { host: string | undefined; rest: string } {
  const origin = target.startsWith('/') ? null : ORIGIN.exec(target);
  if (origin === null) return { host: undefined, rest: target };
  const rest = target.slice(origin[0].length);
  return { host: origin[1], rest: rest.startsWith('/') ? rest : `/${rest}` };
}

/**
 * Every way in which servers read a target's path, the most resolved first. They differ on dot segments, encoded
 * slashes, backslashes, `;` parameters and a leading `//`, and a rule must hold whichever reading the upstream takes.
 */
export function readPath(target: string): Segments[] {
  const { rest } = splitTarget(target);
  const plain = readPlainPath(rest);
  if (plain !== undefined) return [plain];
  const path = rest.split(/[?#]/, 1)[0] as string;
  const decode = (segment: string): string => percentDecode(segment);
  const withoutParameters = (segment: string): string => segment.split(';', 1)[0] as string;
  const asUrl = (text: string): Segments => resolveDots(text.split(/[/\\]/).map(decode));
  return [
    resolveDots(decode(path).split(/[/\\]/).map(withoutParameters).filter(isPresent)),
    asUrl(path),
    path.split('/').map(decode).filter(isPresent),
    ...(AUTHORITY.test(path) ? [asUrl(path.replace(AUTHORITY, ''))] : []),
  ];
}

/** `undefined` if servers may differ on it. One pass takes a third of the time that searching and splitting do. */
function readPlainPath(target: string): Segments | undefined {
  if (target.startsWith('//')) return undefined;
  const segments: string[] = [];
  for (let at = 0, start = 0; ; at++) {
    const code = at < target.length ? target.charCodeAt(at) : HASH;
    if (code === PERCENT || code === BACKSLASH || code === SEMICOLON) return undefined;
    if (code !== SLASH && code !== QUESTION_MARK && code !== HASH) continue;
    const segment = target.slice(start, at);
    if (segment === '.' || segment === '..') return undefined;
    if (at > start) segments.push(segment);
    if (code !== SLASH) return segments;
    start = at + 1;
  }
}

export function readQuery(target: string): URLSearchParams {
  return new URLSearchParams(/^[^?#]*\?([^#]*)/.exec(target)?.[1]);
}

function resolveDots(segments: Segments): Segments {
  const resolved: string[] = [];
  for (const segment of segments) {
    if (segment === '..') resolved.pop();
    else if (segment !== '.') resolved.push(segment);
  }
  return resolved.filter(isPresent);
}

function isPresent(segment: string): boolean {
  return segment !== '';
}
