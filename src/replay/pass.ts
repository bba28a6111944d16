import type { PolicyConfig } from '../rules/schema/policy.js';
import { Difference } from './difference.js';
import { merge, type Spool } from './logs/merge.js';
import { Playback } from './playback.js';
import type { Changes, Summary } from './results.js';
import { summarize } from './summarize.js';
import type { Timeline } from './timeline.js';

/** A policy as plain data, which can go to another thread. */
export interface Setup {
  readonly config: PolicyConfig;
  /** Of the memory store that stands in for the policy's own. Without it, there is no cap. */
  readonly maxKeys: number | undefined;
  /** Leave out the requests that a rule turns away before any limit is asked. Default false. */
  readonly limitsOnly?: boolean;
}

/** One run through all the requests. */
export interface Pass {
  readonly setup: Setup;
  /** A second policy, to hold against the first. */
  readonly rival?: Setup | undefined;
  readonly timeline: Timeline;
  /** How many callers to name in each list. */
  readonly top: number;
  /** It ends early, with partial figures, once the first rule has refused more callers than this. Default: never. */
  readonly mayDeny?: number | undefined;
}

export interface PassResult {
  readonly summary: Summary;
  readonly rival: (Summary & Changes) | undefined;
}

/** The places on the board that the threads of one pass share. */
const [NEXT_SHARD, DENIED_CALLERS] = [0, 1];

export function createBoard(): Int32Array {
  return new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT));
}

/** Plays shards that no other thread has taken, until none is left. `onProgress` hears of the part that is done. */
export async function playShards(
  { scratch, shards }: Spool,
  { setup, rival, timeline, top, mayDeny = Infinity }: Pass,
  board: Int32Array,
  onProgress?: (part: number) => void,
): Promise<PassResult[]> {
  const results: PassResult[] = [];
  for (;;) {
    const index = Atomics.add(board, NEXT_SHARD, 1);
    const runs = shards[index];
    if (runs === undefined || Atomics.load(board, DENIED_CALLERS) > mayDeny) return results;
    const first = new Playback(setup, timeline);
    const second = rival && new Playback(rival, timeline);
    const difference = second && new Difference(first, second);
    const [watched] = first.tally.rules.values();
    const total = runs.reduce((sum, run) => sum + run.count, 0);
    for (const entries of merge(runs, scratch)) {
      await first.play(entries);
      await second?.play(entries);
      if ((watched?.deniedCallers ?? 0) > mayDeny) break;
      onProgress?.((index + first.tally.counts.requests / (total || 1)) / shards.length);
    }
    await first.finish();
    await second?.finish();
    Atomics.add(board, DENIED_CALLERS, watched?.deniedCallers ?? 0);
    results.push({
      summary: summarize(first.tally, top),
      rival: difference && { ...summarize(second.tally, top), ...difference.summarize(top) },
    });
  }
}
