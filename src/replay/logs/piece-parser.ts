import { packBlock, textOf } from './block.js';
import { Census, type CensusData } from './census.js';
import type { Fields } from './dialects.js';
import type { Entry } from './entry.js';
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

/** A merge holds one block of each run that overlaps another. */
const ENTRIES_PER_BLOCK = 512;
const LINE_BREAK = /\r\n?|\n/;

/** Makes the function that turns whole lines of UTF-8 into sorted runs. */
export function pieceParser({ headerNames, targets, fields, sharding }: Wanted): (piece: Uint8Array) => ParsedPiece {
  const parser = new LineParser(headerNames, fields);
  const shardOf = sharder(sharding);
  return (piece) => {
    const text = textOf(piece);
    const lines = text.includes('\r') ? text.split(LINE_BREAK) : text.split('\n');
    if (lines.at(-1) === '') lines.pop();
    const census = new Census(headerNames);
    const shards = Array.from({ length: sharding.count }, (): Entry[] => []);
    for (const whole of lines) {
      census.lines++;
      // Trimming drops a byte-order mark too, at the start of a file or of each of several that were joined.
      const line = (whole.length > MAX_LINE_LENGTH ? whole.slice(0, MAX_LINE_LENGTH) : whole).trim();
      if (line === '') continue;
      const entry = parser.parse(line);
      if (typeof entry === 'string') {
        census.skip(entry, line);
      } else {
        census.count(entry);
        shards[shardOf(entry.peer)]?.push(entry);
      }
    }
    return { census, runs: shards.map((entries) => runOf(entries, targets)) };
  };
}

function runOf(entries: Entry[], withTargets: boolean): Run<Uint8Array> {
  entries.sort((a, b) => a.time - b.time);
  const blocks: Uint8Array[] = [];
  for (let start = 0; start < entries.length; start += ENTRIES_PER_BLOCK) {
    blocks.push(packBlock(entries.slice(start, start + ENTRIES_PER_BLOCK), withTargets));
  }
  return { from: entries[0]?.time ?? Infinity, count: entries.length, blocks };
}
