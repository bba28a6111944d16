import type { Cancel, Clock } from '../base/clock.js';
import { mergeReadings, type Reading, reading } from '../metrics/readings.js';
import { History } from './history.js';
import { eachRanking, emptyRankings, RANKINGS } from './recorder.js';
import type { Subject } from './subject.js';
import { Totals } from './totals.js';

const TICK_MS = 1000;

/** Asks every process for its figures, once a second and at each scrape, and keeps their past. */
export class Monitor {
  readonly history = new History();
  readonly subject: Subject;
  readonly startedAt: number;
  /** The sum over the processes that were last asked, and how many of them answered. */
  totals: readonly Reading[] = [];
  reporting = 0;
  private readonly clock: Clock;
  private readonly sums = new Totals();
  /** Since the last tick. */
  private callers = emptyRankings();
  private tickedAt: number;
  private cancel: Cancel | undefined;
  private gathering: Promise<void> = Promise.resolve();
  private queued: Promise<void> | undefined = undefined;

  constructor(subject: Subject, clock: Clock) {
    this.subject = subject;
    this.clock = clock;
    this.startedAt = clock.wallNow();
    this.tickedAt = clock.now();
    this.cancel = clock.after(TICK_MS, () => this.tick(), true);
  }

  /** Everything, as it is now. */
  async scrape(): Promise<Reading[]> {
    await this.gather();
    const { subject } = this;
    return mergeReadings([
      ...subject.readings(),
      ...this.totals,
      reading('workers.expected', subject.size),
      reading('workers.reporting', this.reporting),
      reading('policy.load.timestamp', subject.loadedAt / 1000),
      reading('policy.reload.failed', Number(subject.reloadError !== undefined)),
    ]);
  }

  close(): void {
    this.cancel?.();
    this.cancel = undefined;
  }

  private async tick(): Promise<void> {
    await this.gather();
    if (this.cancel === undefined) return;
    const { clock, callers } = this;
    const now = clock.now();
    const hits = eachRanking((ranking) => callers[ranking].read());
    this.history.add(clock.wallNow(), (now - this.tickedAt) / 1000, this.totals, hits);
    this.callers = emptyRankings();
    this.tickedAt = now;
    this.cancel = clock.after(TICK_MS, () => this.tick(), true);
  }

  /** One round at a time, or an old answer could follow a newer one. Those who ask during a round share the next. */
  private gather(): Promise<void> {
    this.queued ??= this.gathering.then(async () => {
      this.queued = undefined;
      const samples = await this.subject.samples().catch(() => new Map<number, never>());
      this.totals = this.sums.update(samples);
      this.reporting = samples.size;
      for (const { callers } of samples.values()) {
        for (const ranking of RANKINGS) this.callers[ranking].merge(callers[ranking]);
      }
    });
    this.gathering = this.queued;
    return this.gathering;
  }
}
