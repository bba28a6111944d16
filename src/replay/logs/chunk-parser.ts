import { MESSAGE } from './entry.js';
import type { CustomFormat } from './format-option.js';
import type { FieldPaths } from './json-formats.js';
import { LineParser } from './line-parser.js';

import { ParseStats, type ParseStatsData } from './parse-stats.js';
import { type Sharding, sharder } from './shard.js';
import { asBuffer, RunBuilder, type SortedRun } from './sorted-run.js';
import { FIELDS_DIRECTIVE } from './w3c.js';

/** These options say what to keep from each line. */
export interface ParseOptions {
  /** The names are in lower case. */
  readonly headerNames: readonly string[];
  readonly targets: boolean;
  /** These paths come from `--field`, and take precedence over those of the known JSON formats. */
  readonly fields: FieldPaths;
  /** These come from `--format`, and replace the known formats. */
  readonly formats: readonly CustomFormat[];
  readonly sharding: Sharding;
}

export interface Chunk {
  readonly bytes: Uint8Array;
  /** This is the last `#Fields` line of the file before the chunk, if it is a W3C log. */
  readonly fieldsLine: string | undefined;
  /** One line in this many is kept with its target and user agent. */
  readonly sampleEvery: number;
}

export interface ParsedChunk {
  readonly stats: ParseStatsData;
  /** There is one run for each shard. */
  readonly runs: readonly SortedRun<Uint8Array>[];
}

/** Only the start of a longer line is read. */
export const MAX_LINE_LENGTH = 2 ** 18;

/** A chunk is decoded in parts of this size, which stay in the processor's cache while they are parsed. */
const PART_BYTES = 2 ** 15;
const LINE_BREAK = /\r\n?|\n/;

/** Parses a chunk of whole UTF-8 lines into sorted runs. */
export class ChunkParser {
  private readonly headerNames: readonly string[];
  private readonly parser: LineParser;
  private readonly sampleParser: LineParser;
  private readonly shardOf: (peer: string) => number;
  private readonly builders: readonly RunBuilder[];

  constructor({ headerNames, targets, fields, formats, sharding }: ParseOptions) {
    this.headerNames = headerNames;
    this.parser = new LineParser(headerNames, fields, formats);
    this.sampleParser = new LineParser([...new Set([...headerNames, 'user-agent'])], fields, formats);
    this.shardOf = sharder(sharding);
    this.builders = Array.from({ length: sharding.count }, () => new RunBuilder(targets));
  }

  parse(chunk: Chunk): ParsedChunk {
    const bytes = asBuffer(chunk.bytes);
    this.follow(chunk.fieldsLine);
    const stats = new ParseStats(this.headerNames);
    for (let start = 0, end = 0; start < bytes.length; start = end) {
      const lineFeed = bytes.indexOf('\n', start + PART_BYTES);
      end = lineFeed < 0 ? bytes.length : lineFeed + 1;
      this.parseLines(bytes.toString('utf8', start, end), stats, chunk.sampleEvery);
    }
    return { stats, runs: this.builders.map((builder) => builder.take()) };
  }

  private follow(fieldsLine: string | undefined): void {
    this.parser.follow(fieldsLine);
    this.sampleParser.follow(fieldsLine);
  }

  private parseLines(text: string, stats: ParseStats, sampleEvery: number): void {
    const lines = text.includes('\r') ? text.split(LINE_BREAK) : text.split('\n');
    if (lines.at(-1) === '') lines.pop();
    for (const whole of lines) {
      stats.lines++;
      // Trimming also drops a byte-order mark, which may stand on any line if files were concatenated.
      const line = (whole.length > MAX_LINE_LENGTH ? whole.slice(0, MAX_LINE_LENGTH) : whole).trim();
      if (line === '') continue;
      if (line[0] === '#' && line.startsWith(FIELDS_DIRECTIVE)) this.follow(line);
      const isSampled = stats.lines % sampleEvery === 0;
      const entry = (isSampled ? this.sampleParser : this.parser).parse(line);
      if (entry === MESSAGE) {
        stats.messages++;
      } else if (typeof entry === 'string') {
        stats.skip(entry, line);
      } else {
        stats.count(entry);
        this.builders[this.shardOf(entry.peer)]?.add(entry, isSampled);
      }
    }
  }
}
