import type { IncomingHttpHeaders } from 'node:http';
import type { Visit } from '../../rules/visit.js';

/** RFC 9110, section 7.6.1, and those that a proxy ends by custom. */
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'trailer', 'transfer-encoding', 'upgrade'];
const NOT_FOR_CLIENT = new Set([...HOP_BY_HOP, 'proxy-authenticate']);
const NOT_FOR_UPSTREAM = new Set([
  ...[...HOP_BY_HOP, 'proxy-authorization', 'expect', 'host'],
  ...['x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto'],
]);
/** What an upstream would take for its proxy's word. */
const PROXY_CLAIM = /^(?:forwarded$|x-real-ip$|x[-_]forwarded[-_])/;

/**
 * Names and values in turn. They are the headers as the rules saw them, not as they were sent, so that repeating
 * one cannot show the rules one value and the upstream another.
 */
export function headersForUpstream(headers: IncomingHttpHeaders, visit: Visit, fromProxy: boolean): string[] {
  const list: string[] = [];
  copy(headers, list, (name) => NOT_FOR_UPSTREAM.has(name) || (!fromProxy && PROXY_CLAIM.test(name)));
  const told = (name: string): string | undefined => (fromProxy ? visit.request.header(name) : undefined);
  const peer = visit.request.peer?.replace(/^::ffff:/, '') ?? 'unknown';
  const chain = told('x-forwarded-for');
  list.push('x-forwarded-for', chain === undefined ? peer : `${chain}, ${peer}`);
  list.push('x-forwarded-host', told('x-forwarded-host') ?? visit.host);
  list.push('x-forwarded-proto', told('x-forwarded-proto') ?? 'http');
  return list;
}

/** The gateway's `own` headers, then the upstream's but for those that they replace. */
export function headersForClient(headers: IncomingHttpHeaders, own: readonly string[]): string[] {
  const isOwn = (name: string): boolean =>
    name.includes('ratelimit') && own.some((entry, index) => index % 2 === 0 && entry.toLowerCase() === name);
  const list = [...own];
  copy(headers, list, (name) => NOT_FOR_CLIENT.has(name) || isOwn(name) || name === 'content-length');
  // Last, because Node garbles a Content-Disposition that follows it and is not ASCII.
  if (headers['content-length'] !== undefined) list.push('content-length', headers['content-length']);
  return list;
}

function copy(headers: IncomingHttpHeaders, list: string[], isLeftOut: (name: string) => boolean): void {
  const { connection = 'keep-alive' } = headers;
  const named =
    connection === 'keep-alive'
      ? undefined
      : `${connection}`
          .toLowerCase()
          .split(',')
          .map((name) => name.trim());
  for (const name in headers) {
    if (isLeftOut(name) || named?.includes(name)) continue;
    const value = headers[name] as string | string[];
    if (typeof value === 'string') list.push(name, value);
    else for (const each of value) list.push(name, each);
  }
}
