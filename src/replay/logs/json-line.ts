import { isRecord } from '../../base/options.js';
import {
  KEY_HASH,
  lastAddressIn,
  MESSAGE,
  oneLine,
  type ParsedEntry,
  type ParsedLine,
  PREFLIGHT_HEADERS,
  packHeader,
  parseStatus,
  type SkipReason,
  UNKNOWN,
} from './entry.js';
import {
  COMMON_FIELDS,
  commonFieldsOf,
  type FieldPaths,
  FORWARDED_FIELDS,
  JSON_FORMATS,
  type JsonFormat,
} from './json-formats.js';
import { arrivalOf, type DurationUnit, isInWholeSeconds, parseDuration, parseTime } from './time.js';

export type Json = Record<string, unknown>;
type Scalar = string | number;
type Getter = (line: Json) => unknown;

interface HeaderFields {
  readonly name: string;
  readonly custom: readonly Getter[];
  readonly common: readonly Getter[];
  readonly forPreflight: boolean;
}

const COMMON_FORMAT: JsonFormat = { format: 'JSON', markers: [] };
/** A `time` field that gives an earlier date is more likely a duration, so the other time fields are tried first. */
const EARLIEST_LIKELY = Date.UTC(1990, 0);

/** Reads JSON lines, and detects the format of each. */
export class JsonReader {
  private readonly byMarker: readonly (readonly [markers: Getter[], reader: JsonFormatReader])[];
  private readonly common: JsonFormatReader;

  /** The user's `custom` fields take precedence over those of any format. */
  constructor(headerNames: readonly string[], custom: FieldPaths) {
    this.byMarker = JSON_FORMATS.flatMap((format) => {
      const reader = new JsonFormatReader(format, custom, headerNames);
      return format.markers.map((fields) => [fields.map(getter), reader] as const);
    });
    this.common = new JsonFormatReader(COMMON_FORMAT, custom, headerNames);
  }

  read(line: Json): ParsedLine {
    for (const [markers, reader] of this.byMarker) {
      if (markers.every((get) => get(line) !== undefined)) return reader.read(line);
    }
    // A program's own messages may have a time and an address too, as when the gateway reports on an upstream.
    const isMessage = line.level !== undefined && line.msg !== undefined && !this.common.describesRequest(line);
    return isMessage ? MESSAGE : this.common.read(line);
  }
}

class JsonFormatReader {
  private readonly format: JsonFormat;
  private readonly times: readonly { get: Getter; isEnd: boolean }[];
  private readonly durations: readonly { get: Getter; unit: DurationUnit }[];
  private readonly fields: Record<'address' | 'method' | 'path' | 'query' | 'request' | 'status' | 'headers', Getter[]>;
  private readonly signsOfRequest: readonly Getter[];
  private readonly forwarded: readonly Getter[];
  private readonly headers: readonly HeaderFields[];

  constructor(format: JsonFormat, custom: FieldPaths, headerNames: readonly string[]) {
    const known = [format, COMMON_FIELDS];
    const layers = [custom, ...known];
    // A field that the user names has no fallback, since another address field would silently count the wrong caller.
    const all = (field: keyof JsonFormatReader['fields']): Getter[] =>
      (custom[field] ?? known.flatMap((layer) => layer[field] ?? [])).map(getter);
    this.format = format;
    this.times = (custom.start || custom.end ? [custom] : known).flatMap(({ start = [], end = [] }) =>
      [...start, ...end].map((path, index) => ({ get: getter(path), isEnd: index >= start.length })),
    );
    this.durations = layers.flatMap(({ duration = {} }) =>
      Object.entries(duration).map(([path, unit]) => ({ get: getter(path), unit })),
    );
    this.fields = {
      address: all('address'),
      method: all('method'),
      path: all('path'),
      query: all('query'),
      request: all('request'),
      status: all('status'),
      headers: all('headers'),
    };
    this.signsOfRequest = [...all('method'), ...all('request'), ...(custom.address ?? []).map(getter)];
    this.forwarded = custom.address === undefined ? FORWARDED_FIELDS.map(getter) : [];
    const headerFields = (name: string): HeaderFields => {
      const named = ({ header = {} }: FieldPaths): readonly string[] =>
        (Object.hasOwn(header, name) && header[name]) || [];
      const { keyHashes } = format;
      const hashes: Getter[] =
        keyHashes !== undefined && name.startsWith(KEY_HASH)
          ? [(line) => (line[keyHashes] as Json | undefined)?.[name.slice(KEY_HASH.length)]]
          : [];
      return {
        name,
        custom: named(custom).map(getter),
        common: [...hashes, ...[...known.flatMap(named), ...commonFieldsOf(name)].map(getter)],
        forPreflight: !headerNames.includes(name),
      };
    };
    this.headers = [...new Set([...headerNames, ...PREFLIGHT_HEADERS])].map(headerFields);
  }

  read(line: Json): ParsedLine {
    if (this.format.isRepeat?.(line)) return MESSAGE;
    return this.readSince(line, EARLIEST_LIKELY) ?? this.readSince(line, 0) ?? 'no time';
  }

  describesRequest(line: Json): boolean {
    return this.signsOfRequest.some((get) => get(line) !== undefined);
  }

  private readSince(line: Json, earliest: number): ParsedEntry | SkipReason | undefined {
    for (const { get, isEnd } of this.times) {
      const written = get(line);
      const time = parseTime(written);
      if (time >= earliest) return this.readAt(line, time, isEnd, isInWholeSeconds(written as Scalar));
    }
    return undefined;
  }

  private readAt(line: Json, time: number, isEnd: boolean, inWholeSeconds: boolean): ParsedEntry | SkipReason {
    const { fields } = this;
    const peer = this.addressOf(line);
    if (typeof peer !== 'string') return peer === null ? 'ambiguous' : 'no address';
    let method = firstText(fields.method, line);
    let target = firstText(fields.path, line);
    if (method === undefined || target === undefined) {
      const words = firstText(fields.request, line)?.split(' ', 2) ?? [];
      if (words.length === 2) [method, target] = [method ?? words[0], target ?? words[1]];
    }
    const query = target === undefined || target.includes('?') ? undefined : firstText(fields.query, line);
    const durationMs = this.durationOf(line, time);
    method = oneLine(method?.trim().toUpperCase() || UNKNOWN);
    return {
      time: isEnd ? arrivalOf(time, durationMs, inWholeSeconds) : time,
      durationMs,
      status: this.statusOf(line),
      peer,
      method,
      target: oneLine(query === undefined ? (target ?? UNKNOWN) : `${target}?${query}`),
      headers: this.headersOf(line, method === 'OPTIONS'),
      format: this.format.format,
      inWholeSeconds,
    };
  }

  /** Returns `null` if the line is in no known format, and has different addresses under the usual names for a client. */
  private addressOf(line: Json): string | null | undefined {
    let found: string | undefined;
    for (const get of this.fields.address) {
      const value = get(line);
      const address = typeof value === 'string' ? lastAddressIn(value) : undefined;
      if (address === undefined) continue;
      if (this.format !== COMMON_FORMAT) return address;
      if (found !== undefined && found !== address) return null;
      found = address;
    }
    return found ?? lastAddressIn(firstText(this.forwarded, line) ?? '');
  }

  private statusOf(line: Json): number {
    for (const get of this.fields.status) {
      const status = parseStatus(get(line));
      if (status !== 0) return status;
    }
    return 0;
  }

  private durationOf(line: Json, time: number): number {
    for (const { get, unit } of this.durations) {
      const ms = parseDuration(get(line), unit);
      if (ms >= 0) return ms;
    }
    const { durationUntil } = this.format;
    return durationUntil === undefined ? -1 : parseDuration(parseTime(line[durationUntil]) - time, 'ms');
  }

  private headersOf(line: Json, mayBePreflight: boolean): string {
    let packed = this.format.marks?.(line) ?? '';
    for (const header of this.headers) {
      if (mayBePreflight || !header.forPreflight) packed += packHeader(header.name, this.headerOf(line, header));
    }
    return packed;
  }

  private headerOf(line: Json, { name, custom, common }: HeaderFields): string | undefined {
    return custom.length > 0 ? firstText(custom, line) : (this.fromHeaderObject(line, name) ?? firstText(common, line));
  }

  private fromHeaderObject(line: Json, name: string): string | undefined {
    for (const get of this.fields.headers) {
      const headers = get(line);
      if (!isRecord(headers)) continue;
      for (const key in headers) {
        if (key.length === name.length && key.toLowerCase() === name) return textOf(headers[key]);
      }
      return undefined;
    }
    return undefined;
  }
}

/** Dots in the path reach into nested objects. A field whose own name contains the dots is found too. */
function getter(path: string): Getter {
  if (!path.includes('.')) return (line) => line[path];
  const steps = path.split('.');
  return (line) => {
    let value: unknown = line;
    for (const step of steps) {
      if (typeof value !== 'object' || value === null) return line[path];
      value = (value as Json)[step];
    }
    return value ?? line[path];
  };
}

function firstText(getters: readonly Getter[], line: Json): string | undefined {
  for (const get of getters) {
    const text = textOf(get(line));
    if (text !== undefined) return text;
  }
  return undefined;
}

/** Returns a field's value as text. A list is taken for a repeated header, and joined. */
function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value === '' || value === '-' ? undefined : value;
  if (typeof value === 'number') return String(value);
  return Array.isArray(value) && value.every((item) => typeof item === 'string') ? textOf(value.join(', ')) : undefined;
}
