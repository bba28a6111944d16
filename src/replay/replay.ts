import type { Candidate } from './candidate.js';
import type { Census } from './logs/census.js';
import type { Fields } from './logs/dialects.js';
import { type Log, readTraffic } from './logs/traffic.js';
import { wantedBy } from './needs.js';
import { notesOnLogs, notesOnPolicy } from './notes.js';
import type { Pass, PassResult } from './pass.js';
import { Players } from './players.js';
import type { Report } from './results.js';
import { suggest, type Try } from './suggest.js';
import { isoTime } from './summarize.js';
import { timelineOver } from './timeline.js';

/** Hears how far the work has come. */
export interface Progress {
  /** Of the logs, as they are stored. */
  read(bytes: number): void;
  /** `part` runs from 0 to 1 for each `task`. */
  replayed(task: string, part: number): void;
}

export interface ReplayOptions {
  /** A second policy, to hold against the first. */
  readonly compare?: Candidate | undefined;
  /** Suggest limits that leave this share of callers, above 0 and up to 1, untouched. */
  readonly share?: number | undefined;
  /** Where JSON lines hold what. Default: each dialect's own fields. */
  readonly fields?: Fields;
  /** How many callers to name in each list. Default 10. */
  readonly top?: number;
  readonly progress?: Progress | undefined;
}

/** What a policy would have done to the traffic in some logs. */
export async function replay(policy: Candidate, logs: readonly Log[], options: ReplayOptions = {}): Promise<Report> {
  const { compare, fields = {}, progress } = options;
  const wanted = { ...wantedBy([policy, compare ?? []].flat()), fields };
  const traffic = await readTraffic(logs, { wanted, onBytes: (count) => progress?.read(count) });
  const players = new Players(traffic.spool, traffic.census.requests);
  try {
    return await examine(policy, traffic.census, players, options);
  } finally {
    await players.close();
    traffic.close();
  }
}

async function examine(policy: Candidate, census: Census, players: Players, options: ReplayOptions): Promise<Report> {
  const { compare, share, top = 10, progress } = options;
  const timeline = timelineOver(census.from, census.to);
  const play = (task: string, pass: Omit<Pass, 'timeline' | 'top'>): Promise<PassResult> =>
    players.play({ ...pass, timeline, top }, (part) => progress?.replayed(task, part));
  const attempt: Try = async (task, setup, mayDeny) => (await play(task, { setup, mayDeny })).summary;

  const { summary, rival } = await play('Replaying', { setup: policy.setup, rival: compare?.setup });
  const { requests, allowed, denied, ...rest } = summary;
  return {
    requests,
    allowed,
    denied,
    skipped: census.skipped,
    policy: policy.name,
    from: requests > 0 ? isoTime(census.from) : null,
    to: requests > 0 ? isoTime(census.to) : null,
    formats: Object.fromEntries([...census.formats].map(([format, counts]) => [format, counts.requests])),
    notes: [...notesOnPolicy(policy, census, summary), ...notesOnLogs(census)],
    firstSkipped: census.firstSkipped,
    timeline: { start: isoTime(timeline.start), stepMs: timeline.stepMs },
    ...rest,
    ...(compare &&
      rival && { comparison: { policy: compare.name, notes: notesOnPolicy(compare, census, rival), ...rival } }),
    ...(share !== undefined && { suggestions: await suggest(policy.setup, share, attempt) }),
  };
}
