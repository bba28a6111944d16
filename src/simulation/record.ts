import type { CallResult } from './client.js';

/** How the calls that ended in some stretch of time did so. */
export interface Summary extends Record<CallResult, number> {
  /** The calls that began in that time, some of which may not have ended. */
  started: number;
  /** The attempts that reached the modelled service or its protection. */
  attempts: number;
  /** The work that went into answers, as the mean number of workers that it would keep busy if none were slowed. */
  usefulWorkers: number;
  /** Answers a second. */
  goodput: number;
  /** These are latencies of the answered calls, with their waits and retries. They are `NaN` if there were none. */
  p50Ms: number;
  p99Ms: number;
}

interface Slice {
  readonly latencies: number[];
  refused: number;
  timedOut: number;
  started: number;
  attempts: number;
  usefulMs: number;
}

export interface Selection {
  /** Rounded to the nearest slice. Default: the whole run. */
  from?: number;
  until?: number;
  /** An index into the scenario's clients. Default: all of them. */
  client?: number;
}

/** What happened in one run, per client, in equal slices of time. */
export class Recording {
  readonly sliceMs: number;
  /** The gate's limit at the end of each slice; empty if there was no gate. */
  readonly limits: number[] = [];
  private readonly duration: number;
  private readonly slices: Slice[][];

  constructor(duration: number, slices: number, clients: number) {
    const empty = (): Slice => ({ latencies: [], refused: 0, timedOut: 0, started: 0, attempts: 0, usefulMs: 0 });
    this.duration = duration;
    this.sliceMs = duration / slices;
    this.slices = Array.from({ length: slices }, () => Array.from({ length: clients }, empty));
  }

  add(client: number, ending: CallResult, startedAt: number, now: number): void {
    const slice = this.sliceAt(client, now);
    if (ending === 'answered') slice?.latencies.push(now - startedAt);
    else if (slice !== undefined) slice[ending]++;
  }

  count(client: number, what: 'started' | 'attempts', now: number): void {
    const slice = this.sliceAt(client, now);
    if (slice !== undefined) slice[what]++;
  }

  addUsefulWork(client: number, workerMs: number, now: number): void {
    const slice = this.sliceAt(client, now);
    if (slice !== undefined) slice.usefulMs += workerMs;
  }

  summary({ from = 0, until = this.duration, client }: Selection = {}): Summary {
    const rows = this.slices.slice(Math.round(from / this.sliceMs), Math.round(until / this.sliceMs));
    const slices = rows.flatMap((row) => (client === undefined ? row : (row[client] as Slice)));
    const latencies = Float64Array.from(slices.flatMap((slice) => slice.latencies)).sort();
    const quantile = (part: number): number => latencies[Math.ceil(part * latencies.length) - 1] ?? NaN;
    return {
      answered: latencies.length,
      refused: slices.reduce((sum, slice) => sum + slice.refused, 0),
      timedOut: slices.reduce((sum, slice) => sum + slice.timedOut, 0),
      started: slices.reduce((sum, slice) => sum + slice.started, 0),
      attempts: slices.reduce((sum, slice) => sum + slice.attempts, 0),
      usefulWorkers: slices.reduce((sum, slice) => sum + slice.usefulMs, 0) / (rows.length * this.sliceMs),
      goodput: (1000 * latencies.length) / (rows.length * this.sliceMs),
      p50Ms: quantile(0.5),
      p99Ms: quantile(0.99),
    };
  }

  /** A summary of each slice. */
  timeline(): Summary[] {
    return this.slices.map((_, index) =>
      this.summary({ from: index * this.sliceMs, until: (index + 1) * this.sliceMs }),
    );
  }

  private sliceAt(client: number, now: number): Slice | undefined {
    return this.slices[Math.floor(now / this.sliceMs)]?.[client];
  }
}
