// A template describes a line as nginx's `log_format` does. It is compiled to one regular expression.
import { columnsRead, type Layout, LogRowReader, type TextFormat } from './row-reader.js';

/** A token is literal text, a variable, or the place after which the rest of the template may be absent. */
export type TemplateToken = string | { readonly variable: string } | typeof OPTIONAL;
export const OPTIONAL = null;

export interface LineTemplate extends Pick<Layout, 'name' | 'isDatedAtStart'> {
  readonly tokens: readonly TemplateToken[];
  /** If true, a line may go on after the template. */
  readonly allowsMore: boolean;
}

const TIME = String.raw`[\w/-]{10,11}(?:[:T ]| - )\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?: ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?`;
const NUMBER = String.raw`\d{1,19}(?:\.\d{1,9})?`;
const DURATION = `[-+]?${NUMBER}(?:[mµun]?s)?|-`;
const ADDRESS = String.raw`[\w.:%[\]-]{1,100}`;
const HOST = String.raw`[\w.:[\]-]{0,260}`;
const TWO_DIGITS = String.raw`[ \d]\d`;

/** These variables have a shape of their own. Any other runs up to the character that follows it in the template. */
const SHAPES = new Map(
  Object.entries({
    remote_addr: ADDRESS,
    remote_port: String.raw`\d{1,5}|-`,
    time_local: TIME,
    time_iso8601: TIME,
    msec: NUMBER,
    request_time: DURATION,
    request_method: '[A-Za-z_-]{0,30}',
    status: String.raw`(?:\d{3}|0|-1?)(?!\d)`,
    host: HOST,
    http_host: HOST,
    server_name: HOST,
    is_args: String.raw`\??`,
    ':start': TIME,
    ':epoch': NUMBER,
    ':ms': DURATION,
    ':us': DURATION,
    ':step': DURATION,
    ':year': String.raw`\d{4}`,
    ':month': String.raw`\d\d|[A-Za-z]{3}`,
    ':day': TWO_DIGITS,
    ':hour': TWO_DIGITS,
    ':minute': TWO_DIGITS,
    ':second': TWO_DIGITS,
    ':fraction': String.raw`\d{3}(?:\d{3})?`,
    ':zone': String.raw`[+-]\d{4}`,
    ':pad': ' {0,20}',
    // An address in the place of the identity would leave it open which of the two is the client.
    ':ident': String.raw`-|"-"|[A-Za-z_][\w.-]{0,255}`,
    // An address with any other port is more likely a client's than a virtual host's.
    ':vhost': String.raw`[\w.-]{1,255}(?:[a-z]\d{0,3}:\d+|\.[a-z]{2,24}|:(?:80|443|8080|8443))`,
    ':forwarded': String.raw`(?:[^"]*[ ,])?(?:\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]*)`,
    ':quoted': '"[^"]*"|-',
    ':captures': String.raw`(?:\{[^}]*\} ){0,2}`,
  }),
);
/** nginx separates the values for several upstreams, and a client the addresses of several proxies, with spaces. */
const LIST_VARIABLE = /^upstream_(?!http_|cookie_)|forwarded_for$/;
const LIST = '[^ ,]*(?:(?:, ?| : )[^ ,]+){0,50}';
/** These hold text from the client, with spaces in it. The bounds keep the search for their end short. */
const FREE_TEXT = new Map([
  ['remote_user', '.{0,256}?'],
  ['http_user_agent', '.{0,1024}?'],
]);
const PATH_VARIABLES = ['uri', 'document_uri'];
const ESCAPE = /\\(?:x([\da-f]{2})|u00([\da-f]{2})|(["\\]))/gi;

export function tokensOf(template: string): TemplateToken[] {
  return template
    .split(/\$(?:\{(\w+)\}|(:?\w+))/)
    .flatMap((part, index): TemplateToken[] =>
      part ? [index % 3 === 0 ? part : { variable: part.toLowerCase() }] : [],
    );
}

export function columnsOf(tokens: readonly TemplateToken[]): string[] {
  const names = tokens.flatMap((token) => (token === OPTIONAL || typeof token === 'string' ? [] : [token.variable]));
  return names.flatMap((name) => (name === 'request' ? ['request_method', 'request_uri'] : [name]));
}

/** Returns the first two variables of which it cannot be told where one ends and the other begins. */
export function findRunTogether(tokens: readonly TemplateToken[]): [string, string] | undefined {
  const names = tokens.map((token) => (typeof token === 'object' ? token?.variable : undefined));
  const isLoose = (name: string | undefined): boolean => name !== undefined && !SHAPES.has(name);
  const at = names.findIndex(
    (name, index) => isLoose(name) && !PATH_VARIABLES.includes(name as string) && names[index + 1] !== undefined,
  );
  return at < 0 ? undefined : (names.slice(at, at + 2) as [string, string]);
}

export function compileTemplate(
  { tokens: all, allowsMore, ...layout }: LineTemplate,
  headerNames: readonly string[],
): TextFormat {
  const read = columnsRead(headerNames);
  // Optional parts at the end are not matched if nothing is read from them.
  const unread = all.findIndex(
    (token, at) => token === OPTIONAL && !columnsOf(all.slice(at)).some((name) => read.has(name)),
  );
  const tokens = unread < 0 ? all : all.slice(0, unread);
  // The first item of a match is the whole line.
  const columns = ['', ...columnsOf(tokens).filter((name) => read.has(name))];
  const reader = new LogRowReader({ ...layout, columns, decodeTarget, decodeHeader }, headerNames);
  let source = '';
  let isQuoted = false;
  tokens.forEach((token, index) => {
    if (token === OPTIONAL) {
      source += '(?:';
    } else if (typeof token === 'string') {
      source += token.replace(/[^\w ]/g, escapeCharacter);
      if (token.split('"').length % 2 === 0) isQuoted = !isQuoted;
    } else {
      const rest = tokens.slice(index + 1).filter((later) => later !== OPTIONAL);
      const next = rest.find((later) => typeof later === 'string')?.[0] ?? (allowsMore ? ' ' : '');
      const stops = next + (typeof rest[0] === 'object' ? '?' : '');
      const pattern = patternOf(token.variable, isQuoted && rest.length === 0 ? '"' : stops, isQuoted);
      source += read.has(token.variable) ? `(${pattern})` : `(?:${pattern})`;
    }
  });
  const closing = ')?'.repeat(tokens.filter((token) => token === OPTIONAL).length);
  const pattern = new RegExp(`^${source}${closing}${allowsMore ? '' : '$'}`);
  return {
    read(line) {
      const row = pattern.exec(line);
      return row === null ? undefined : reader.read(row);
    },
  };
}

/** `stops` holds the characters that may end the value. A request's pattern has groups for its method and its target. */
function patternOf(variable: string, stops: string, isQuoted: boolean): string {
  if (variable === 'request') {
    const line = `(${SHAPES.get('request_method')}) +(?! )(${textUpTo(` ${stops}`, isQuoted)})`;
    // Servers log whatever a client sent in the place of a request line, such as a TLS handshake.
    return stops === ' '
      ? String.raw`(?:${line}(?: HTTP/[\d.]+)?|-)`
      : `(?:${line}(?![^ ${escapeAll(stops)}]))?${textUpTo(stops, isQuoted)}`;
  }
  const spaced =
    stops === ' ' && !isQuoted ? (LIST_VARIABLE.test(variable) ? LIST : FREE_TEXT.get(variable)) : undefined;
  return SHAPES.get(variable) ?? spaced ?? textUpTo(stops, isQuoted);
}

/** Within quotes, servers put a backslash before a quote that the client sent. */
function textUpTo(stops: string, isQuoted: boolean): string {
  if (!isQuoted) return `[^${escapeAll(stops)}]*`;
  const plain = String.raw`[^${escapeAll(stops)}"\\]*`;
  return String.raw`${plain}(?:\\.${plain})*`;
}

function escapeAll(text: string): string {
  return text.replace(/./gs, escapeCharacter);
}

function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Turns the bytes that the server escaped into percent-encoding, which the rules treat as the same path. */
function decodeTarget(logged: string): string {
  return logged.includes('\\') ? logged.replace(ESCAPE, (_, byte, unit, plain) => plain ?? `%${byte ?? unit}`) : logged;
}

function decodeHeader(logged: string): string {
  if (!logged.includes('\\')) return logged;
  return logged.replace(
    ESCAPE,
    (_, byte, unit, plain) => plain ?? String.fromCharCode(Number.parseInt(byte ?? unit, 16)),
  );
}
