import { MESSAGE, oneLine, type ParsedEntry, type ParsedLine, parseClientAddress, type SkipReason } from './entry.js';
import { type CustomFormat, compileCustomFormat } from './format-option.js';
import { type FieldPaths, PREFIX } from './json-formats.js';
import { type Json, JsonReader } from './json-line.js';
import { LogRowReader, type TextFormat } from './row-reader.js';
import { stockFormats } from './text-formats.js';
import { fieldsIn, layoutOf, w3cFormat } from './w3c.js';

/** Docker, Google Cloud and log shippers wrap the original line in one of these fields. */
const WRAPPED_IN = ['log', 'textPayload', 'message'];
const MAX_WRAPPINGS = 2;
/** Tools that follow a container's log add ANSI colours to its name, and some loggers colour the status. */
const COLOUR = /\p{Cc}\[[\d;]{0,20}m/gu;
/** This matches a line of nginx's or Apache's error log, whose requests are in the access log too. */
const ERROR_LOG = /^(?:[\d/]{10} [\d:]{8} \[[a-z]+\] \d+#|\[\w{3} \w{3} [ \d]\d [\d:.]{8,15} \d{4}\] \[)/;
/** Syslog's longest header, with a length before it, has eight words. */
const MAX_PREFIX_WORDS = 8;
/** `grep` puts a file name before each line. A letter after f tells such a name from the start of an IPv6 address. */
const FILE_NAME = /^(?=[^\s:]{0,255}[g-z])[^\s:"[]{1,255}(?<!T\d\d):(?=\S)/i;
/** In syslog's header, the sender's address is followed by the program's name and a colon. */
const WORD = /([^\s"]+)\s+(?=([\w./-]{1,48}(?:\[\d+\])?: )?)/y;
const ADDRESS_LIKE = /(?<![\w./])(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}(?::[\da-f]{0,4}){2,7})/gi;
const LOGFMT_PAIR = /([\w.@-]+)=(?:"([^"\\]*(?:\\.[^"\\]*)*)"|([^\s"]*))(?: +|$)/y;

/** Parses a line in any known format. The format is detected for each line, so one file may mix formats. */
export class LineParser {
  private readonly headerNames: readonly string[];
  private readonly json: JsonReader;
  private readonly hasCustomFormats: boolean;
  private readonly ownFormats: readonly TextFormat[];
  /** These are the parser's own formats, after that of the last `#Fields` line. */
  private formats: readonly TextFormat[];
  private w3cJson = { names: '', reader: undefined as LogRowReader | undefined };

  /** Only the headers in `headerNames`, which must be in lower case, are kept. Custom formats replace all others. */
  constructor(headerNames: readonly string[], fields: FieldPaths = {}, custom: readonly CustomFormat[] = []) {
    this.headerNames = headerNames;
    this.json = new JsonReader(headerNames, fields);
    this.hasCustomFormats = custom.length > 0;
    this.ownFormats = this.hasCustomFormats
      ? custom.map((format) => compileCustomFormat(format, headerNames))
      : stockFormats(headerNames);
    this.formats = this.ownFormats;
  }

  /** Sets the `#Fields` line that applies to the lines from here on. */
  follow(fieldsLine: string | undefined): void {
    const follows = fieldsLine !== undefined && !this.hasCustomFormats;
    this.formats = follows ? [w3cFormat(fieldsIn(fieldsLine), this.headerNames), ...this.ownFormats] : this.ownFormats;
  }

  parse(written: string, wrappings = 0): ParsedLine {
    const line = written.includes('\x1b') ? written.replace(COLOUR, '') : written;
    if (line[0] === '#') return MESSAGE;
    const object = parseJsonObject(line);
    if (object === undefined) return this.parseText(line);
    const entry = this.hasCustomFormats ? this.parseText(line) : this.readJson(object);
    if (typeof entry !== 'string' || wrappings === MAX_WRAPPINGS) return entry;
    const inner = WRAPPED_IN.map((field) => object[field]).find((value) => typeof value === 'string');
    if (inner === undefined) return entry;
    const unwrapped = this.parse(inner.trim().replaceAll('\n', ' '), wrappings + 1);
    return unwrapped === 'no address' ? entry : unwrapped;
  }

  /** CloudFront can write the fields of its W3C log as JSON. */
  private readJson(object: Json): ParsedLine {
    if (object['c-ip'] === undefined) return this.json.read(object);
    const names = Object.keys(object);
    if (names.join() !== this.w3cJson.names)
      this.w3cJson = { names: names.join(), reader: new LogRowReader(layoutOf(names), this.headerNames) };
    const row = Object.values(object).map((value) => (typeof value === 'object' ? undefined : oneLine(String(value))));
    return (this.w3cJson.reader as LogRowReader).read(row);
  }

  /**
   * Syslog, Docker and kubectl put words of their own before a line. These are dropped one by one, but never an address,
   * since it would then be a guess which of two is the client's.
   */
  private parseText(line: string): ParsedLine {
    const result = this.readFormat(line);
    if (typeof result === 'object') return result;
    const text = line.replace(FILE_NAME, '');
    for (let words = 0, at = 0; words <= MAX_PREFIX_WORDS; words++) {
      const rest = text.slice(at);
      const found = (rest === line ? undefined : this.readFormat(rest)) ?? this.readLogfmt(rest, text.slice(0, at));
      if (typeof found === 'object' || found === MESSAGE) return found;
      if (ERROR_LOG.test(rest)) return MESSAGE;
      WORD.lastIndex = at;
      const [, word, tag] = WORD.exec(text) ?? [];
      if (word === undefined || (tag === undefined && hasAddress(word))) break;
      at = WORD.lastIndex;
    }
    return result ?? (hasAddress(line) ? 'ambiguous' : 'no address');
  }

  private readFormat(line: string): ParsedEntry | SkipReason | undefined {
    for (const format of this.formats) {
      const entry = format.read(line);
      if (entry !== undefined) return entry;
    }
    return undefined;
  }

  /** A line of `name=value` pairs is read as a JSON object with those fields would be. */
  private readLogfmt(line: string, prefix: string): ParsedLine | undefined {
    const pairs = this.hasCustomFormats ? undefined : parseLogfmt(line);
    const entry = pairs && this.json.read({ ...pairs, [PREFIX]: prefix });
    if (typeof entry === 'object') return entry.format === 'JSON' ? { ...entry, format: 'logfmt' } : entry;
    return entry === MESSAGE ? entry : undefined;
  }
}

function hasAddress(text: string): boolean {
  return (text.match(ADDRESS_LIKE) ?? []).some((found) => parseClientAddress(found) !== undefined);
}

/** Returns the JSON object on the line, which may follow a prefix such as a container's name. */
function parseJsonObject(line: string): Json | undefined {
  // A trailing comma means that the line is an item of a JSON list.
  if (line[line.length - (line[line.length - 1] === ',' ? 2 : 1)] !== '}') return undefined;
  const start = line.indexOf('{');
  // A brace after a quote or a request's address belongs to text that a client sent, in a line that is not JSON.
  if (start < 0 || (start > 0 && !isPrefix(line.slice(0, start)))) return undefined;
  try {
    const object = JSON.parse(line.slice(start, line.lastIndexOf('}') + 1));
    if (start > 0) object[PREFIX] = line.slice(0, start);
    return object;
  } catch {
    return undefined;
  }
}

function isPrefix(text: string): boolean {
  return !text.includes('"') && (text.endsWith(': ') || !hasAddress(text));
}

function parseLogfmt(line: string): Json | undefined {
  const pairs: [string, string][] = [];
  for (LOGFMT_PAIR.lastIndex = 0; LOGFMT_PAIR.lastIndex < line.length; ) {
    const [, name, quoted, bare = ''] = LOGFMT_PAIR.exec(line) ?? [];
    if (name === undefined) return undefined;
    pairs.push([name, quoted?.replace(/\\(["\\])/g, '$1') ?? bare]);
  }
  return Object.fromEntries(pairs);
}
