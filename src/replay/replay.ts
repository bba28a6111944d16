import { type Candidate, headersReadBy, readsTargets } from './candidate.js';
import { Difference } from './difference.js';
import type { Fields } from './logs/dialects.js';
import { type Log, readTraffic, type Traffic } from './logs/traffic.js';
import { notesOnLogs, notesOnPolicy } from './notes.js';
import { Playback } from './playback.js';
import type { PolicyResult, Report } from './results.js';
import { suggest, type Try } from './suggest.js';
import { isoTime, summarize } from './summarize.js';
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
  const policies = [policy, compare ?? []].flat().map(({ config }) => config);
  const wanted = {
    headerNames: [...new Set(policies.flatMap(headersReadBy))],
    targets: policies.some(readsTargets),
    fields,
  };
  const traffic = await readTraffic(logs, { wanted, onBytes: (count) => progress?.read(count) });
  try {
    return await examine(policy, traffic, options);
  } finally {
    traffic.close();
  }
}

async function examine(policy: Candidate, traffic: Traffic, options: ReplayOptions): Promise<Report> {
  const { compare, share, top = 10, progress } = options;
  const { census } = traffic;
  const timeline = timelineOver(census.from, census.to);

  async function play(task: string, playbacks: readonly Playback[], isSettled?: () => boolean): Promise<void> {
    let played = 0;
    for (const entries of traffic.sorted()) {
      for (const playback of playbacks) await playback.play(entries);
      if (isSettled?.()) return;
      played += entries.length;
      progress?.replayed(task, played / (census.requests || 1));
    }
    for (const playback of playbacks) await playback.finish();
  }
  const attempt: Try = async (task, config, isSettled) => {
    const playback = new Playback({ ...policy, config }, timeline);
    await play(task, [playback], () => isSettled?.(playback.tally) === true);
    return playback.tally;
  };
  const resultOf = (candidate: Candidate, { tally }: Playback): PolicyResult => ({
    policy: candidate.name,
    ...summarize(tally, top),
    notes: notesOnPolicy(candidate, census, tally),
  });

  const first = new Playback(policy, timeline);
  const second = compare && new Playback(compare, timeline);
  const difference = second && new Difference(first, second);
  await play('Replaying', second ? [first, second] : [first]);
  const { requests, allowed, denied, notes, ...rest } = resultOf(policy, first);
  return {
    requests,
    allowed,
    denied,
    skipped: census.skipped,
    from: requests > 0 ? isoTime(census.from) : null,
    to: requests > 0 ? isoTime(census.to) : null,
    formats: Object.fromEntries([...census.formats].map(([format, counts]) => [format, counts.requests])),
    notes: [...notes, ...notesOnLogs(census)],
    firstSkipped: census.firstSkipped,
    timeline: { start: isoTime(timeline.start), stepMs: timeline.stepMs },
    ...rest,
    ...(difference && { comparison: { ...resultOf(compare, second), ...difference.summarize(top) } }),
    ...(share !== undefined && { suggestions: await suggest(policy.config, share, top, attempt) }),
  };
}
