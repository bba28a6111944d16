import { splitTarget } from '../../rules/path.js';
import { headerIn, type Lack, type ParsedEntry, UNKNOWN } from './entry.js';

export interface SkippedLine {
  readonly file: string;
  /** From 1. */
  readonly line: number;
  readonly reason: Lack;
  /** Its start. */
  readonly text: string;
}

const MAX_SKIPPED_SHOWN = 10;
const MAX_TEXT_SHOWN = 160;

/** What the logs held, and what they lacked. */
export class Census {
  requests = 0;
  skipped = 0;
  readonly firstSkipped: SkippedLine[] = [];
  /** The times of the first request and the last. */
  from = Infinity;
  to = -Infinity;
  /** These count requests. */
  withStatus = 0;
  withDuration = 0;
  withTarget = 0;
  inWholeSeconds = 0;
  refusedAlready = 0;
  options = 0;
  preflights = 0;
  readonly formats = new Map<string, { requests: number }>();
  private readonly headers: readonly { readonly name: string; requests: number }[];

  constructor(headerNames: readonly string[]) {
    this.headers = headerNames.map((name) => ({ name, requests: 0 }));
  }

  count(entry: ParsedEntry): void {
    this.requests++;
    if (entry.time < this.from) this.from = entry.time;
    if (entry.time > this.to) this.to = entry.time;
    if (entry.status !== 0) this.withStatus++;
    if (entry.status === 429) this.refusedAlready++;
    if (entry.durationMs >= 0) this.withDuration++;
    if (entry.target !== UNKNOWN) this.withTarget++;
    if (entry.inWholeSeconds) this.inWholeSeconds++;
    if (entry.method === 'OPTIONS') {
      this.options++;
      if (headerIn(entry.headers, 'access-control-request-method') !== undefined) this.preflights++;
    }
    const format = this.formats.get(entry.format);
    if (format === undefined) this.formats.set(entry.format, { requests: 1 });
    else format.requests++;
    for (const header of this.headers) {
      const inTarget = header.name === 'host' ? splitTarget(entry.target).host : undefined;
      if ((inTarget ?? headerIn(entry.headers, header.name)) !== undefined) header.requests++;
    }
  }

  skip(file: string, line: number, reason: Lack, text: string): void {
    if (this.skipped++ >= MAX_SKIPPED_SHOWN) return;
    const start = text.length > MAX_TEXT_SHOWN ? `${text.slice(0, MAX_TEXT_SHOWN).toWellFormed()}…` : text;
    this.firstSkipped.push({ file, line, reason, text: start });
  }

  /** Whether any request had this one of the headers that were asked for. */
  hasHeader(name: string): boolean {
    return this.headers.some((header) => header.name === name && header.requests > 0);
  }
}
