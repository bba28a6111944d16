// `--format` takes a format as it stands in a server's configuration: nginx's, Apache's, or a W3C `#Fields` line.
import { invalid } from '../../base/errors.js';
import { columnOfHeader, missingFrom, type TextFormat } from './row-reader.js';
import {
  columnsOf,
  compileTemplate,
  findRunTogether,
  type LineTemplate,
  type TemplateToken,
  tokensOf,
} from './template.js';
import { FIELDS_DIRECTIVE, fieldsIn, layoutOf, w3cFormat } from './w3c.js';

/** This is plain data, which can be sent to another thread. */
export type CustomFormat = LineTemplate | { readonly fields: readonly string[] };

const NAME = 'given with --format';
const MAX_LENGTH = 8192;
const DIRECTIVE = /^(?:log_format\s+\S+\s+(?:escape=\w+\s+)?|LogFormat\s+)/i;
const QUOTED = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"/gs;
const ESCAPES: Record<string, string> = { t: '\t', n: '' };

/** A directive may be limited to some statuses, as `%400,501{Referer}i` is. */
const APACHE_DIRECTIVE = /%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])/g;
const APACHE_VARIABLES: Record<string, string> = {
  a: '$remote_addr',
  h: '$remote_addr',
  u: '$remote_user',
  r: '$request',
  m: '$request_method',
  U: '$uri',
  q: '$args',
  s: '$status',
  D: '$:us',
  v: '$server_name',
  V: '$host',
  p: '$remote_port',
  '%': '%',
};
const APACHE_DURATIONS = new Map(Object.entries({ s: '$request_time', ms: '$:ms', us: '$:us' }));
const APACHE_TIMES: Record<string, string> = {
  '': '[$time_local]',
  sec: '$:epoch',
  msec: '$msec',
  usec: '$msec',
  msec_frac: '$:fraction',
  usec_frac: '$:fraction',
};
const STRFTIME: Record<string, string> = {
  Y: '$:year',
  m: '$:month',
  b: '$:month',
  h: '$:month',
  d: '$:day',
  e: '$:day',
  F: '$:year-$:month-$:day',
  H: '$:hour',
  M: '$:minute',
  S: '$:second',
  T: '$:hour:$:minute:$:second',
  z: '$:zone',
  s: '$:epoch',
};
const UNREAD = '$other';

export function readFormatOption(option: string, written: string): CustomFormat {
  const refuse = (advice: string): Error => invalid(option, written, advice);
  if (written.length > MAX_LENGTH) throw refuse(`use at most ${MAX_LENGTH} characters`);
  const format = written.trim().startsWith(FIELDS_DIRECTIVE)
    ? { fields: fieldsIn(written.trim()) }
    : templateOf(unquoted(written.trim()));
  const columns = 'fields' in format ? layoutOf(format.fields).columns : columnsOf(format.tokens);
  if (columns.length === 0)
    throw refuse(
      'give an nginx log_format, an Apache LogFormat or a #Fields line, in single quotes so that the shell keeps each $',
    );
  const missing = missingFrom(columns);
  if (missing === 'time')
    throw refuse('it has no date with a time of day: replay needs one, such as $time_local, $msec or %t');
  if (missing === 'address')
    throw refuse("it has no client's address: replay needs one, such as $remote_addr, %h or c-ip");
  const pair = 'tokens' in format ? findRunTogether(format.tokens) : undefined;
  if (pair !== undefined)
    throw refuse(
      `nothing shows where $${pair[0]} ends and $${pair[1]} begins: put one made-up variable in the place of both`,
    );
  return format;
}

export function compileCustomFormat(format: CustomFormat, headerNames: readonly string[]): TextFormat {
  return 'fields' in format ? w3cFormat(format.fields, headerNames) : compileTemplate(format, headerNames);
}

/** The format may be pasted with its directive and its quotes, and nginx joins several quoted strings. */
function unquoted(written: string): string {
  const rest = written.replace(DIRECTIVE, '');
  const isQuoted = rest.startsWith("'") || (rest.startsWith('"') && (rest !== written || rest.includes('\\"')));
  const text = isQuoted ? [...rest.matchAll(QUOTED)].map(([, single, double]) => single ?? double).join('') : rest;
  return text.replace(/\\(["'\\tn])/g, (_, character) => ESCAPES[character] ?? character).trim();
}

function templateOf(text: string): LineTemplate {
  const isNginx = /\$\{?[a-z]/i.test(text);
  return {
    name: NAME,
    allowsMore: false,
    ...(isNginx ? { tokens: tokensOf(text), isDatedAtStart: false } : fromApache(text)),
  };
}

function fromApache(text: string): Pick<LineTemplate, 'tokens' | 'isDatedAtStart'> {
  const directives = [...text.matchAll(APACHE_DIRECTIVE)];
  const isDatedAtStart = directives.some(([, argument = '', letter]) => letter === 't' && !argument.startsWith('end:'));
  const hasClient = directives.some(
    ([, argument, letter]) => argument === undefined && (letter === 'a' || letter === 'h'),
  );
  const translate = (letter: string, argument = ''): TemplateToken[] => {
    if (letter === 't') {
      const tokens = timeTokens(argument.replace(/^(?:begin|end):?/, ''));
      // Of a format with both times, only the arrival is read.
      const isUnread = isDatedAtStart && argument.startsWith('end:');
      return isUnread ? tokens.flatMap((token) => (typeof token === 'string' ? token : tokensOf(UNREAD))) : tokens;
    }
    if (letter === 'i') return [{ variable: columnOfHeader(argument) }];
    if (letter === 'T') return tokensOf(APACHE_DURATIONS.get(argument || 's') ?? UNREAD);
    // `%{c}a` is the proxy's address where `%a` is the client's.
    return tokensOf(argument === 'c' && hasClient ? UNREAD : (APACHE_VARIABLES[letter] ?? UNREAD));
  };
  // The text between directives is followed by each directive's argument and letter.
  const parts = text.split(APACHE_DIRECTIVE);
  const tokens = parts.flatMap((part, index): TemplateToken[] => {
    if (index % 3 === 0) return part === '' ? [] : [part];
    return index % 3 === 2 ? translate(part, parts[index - 1]) : [];
  });
  return { tokens, isDatedAtStart };
}

function timeTokens(format: string): TemplateToken[] {
  if (Object.hasOwn(APACHE_TIMES, format)) return tokensOf(APACHE_TIMES[format] as string);
  return format
    .split(/%([A-Za-z])/)
    .flatMap((part, index) => (index % 2 === 1 ? tokensOf(STRFTIME[part] ?? UNREAD) : part === '' ? [] : [part]));
}
