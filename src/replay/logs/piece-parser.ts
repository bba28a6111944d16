import { asBuffer, RunBuilder } from './block.js';
import { Census, type CensusData } from './census.js';
import type { Fields } from './dialects.js';
import { LineParser } from './line-parser.js';
import type { Run } from './merge.js';
import { type Sharding, sharder } from './shard.js';

/** What to take from each line. */
export interface Wanted {
  /** In lower case. */
  readonly headerNames: readonly string[];
  readonly targets: boolean;
  /** Where the user says that JSON lines hold them. */
  readonly fields: Fields;
  readonly sharding: Sharding;
}

export interface ParsedPiece {
  readonly census: CensusData;
  /** Its requests, by shard. */
  readonly runs: readonly Run<Uint8Array>[];
}

/** Only the start of a longer line is read. */
export const MAX_LINE_LENGTH = 2 ** 18;

/** Text in smaller parts stays in the processor's cache while it is worked on. */
const PART_BYTES = 2 ** 15;
const LINE_BREAK = /\r\n?|\n/;

/** Turns whole lines of UTF-8 into sorted runs. */
export class PieceParser {
  private readonly headerNames: readonly string[];
  private readonly parser: LineParser;
  private readonly shardOf: (peer: string) => number;
  private readonly builders: readonly RunBuilder[];

  constructor({ headerNames, targets, fields, sharding }: Wanted) {
    this.headerNames = headerNames;
    this.parser = new LineParser(headerNames, fields);
    this.shardOf = sharder(sharding);
    this.builders = Array.from({ length: sharding.count }, () => new RunBuilder(targets));
  }

  parse(piece: Uint8Array): ParsedPiece {
    const bytes = asBuffer(piece);
    const census = new Census(this.headerNames);
    for (let start = 0, end = 0; start < bytes.length; start = end) {
      end = bytes.indexOf('\n', start + PART_BYTES) + 1 || bytes.length;
      this.parseLines(bytes.toString('utf8', start, end), census);
    }
    return { census, runs: this.builders.map((builder) => builder.take()) };
  }

  private parseLines(text: string, census: Census): void {
    const lines = text.includes('\r') ? text.split(LINE_BREAK) : text.split('\n');
    if (lines.at(-1) === '') lines.pop();
    for (const whole of lines) {
      census.lines++;
      // Trimming drops a byte-order mark too, at the start of a file or of each of several that were joined.
      const line = (whole.length > MAX_LINE_LENGTH ? whole.slice(0, MAX_LINE_LENGTH) : whole).trim();
      if (line === '') continue;
      const entry = this.parser.parse(line);
      if (typeof entry === 'string') {
        census.skip(entry, line);
      } else {
        census.count(entry);
        this.builders[this.shardOf(entry.peer)]?.add(entry);
      }
    }
  }
}
