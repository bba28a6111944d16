import { hostname } from 'node:os';
import type { Cancel, Clock } from '../base/clock.js';
import { forEachInSteps } from '../base/in-steps.js';
import { type MetricReading, mergeReadings, reading, sum } from '../metrics/readings.js';
import { Aggregator } from './aggregator.js';
import { RECENT_SECONDS, type RefusalView, type StoreView, type TimeRange, type UpstreamView } from './api.js';
import { BanList } from './bans/ban-list.js';
import { Fleet, type FleetRefusals, type Instance } from './fleet.js';
import { type HistoryStep, RangeHistory } from './history.js';
import { eachRanking, emptyRankings, RANKINGS } from './rankings.js';
import { firstOfEachKind, mergeRefusals, RefusalLog } from './refusal-log.js';
import { type RangeSummary, summarize } from './summary.js';
import { Tally } from './tally.js';
import type { AdminTarget } from './target.js';

const TICK_MS = 1000;
const KEPT_REFUSALS = 1000;
/** Up to this many routes that are idle or quiet have their upstreams in a summary. */
const MAX_OTHER_UPSTREAMS = 200;

/** Polls every process, once a second and at each scrape, and keeps the history of what they report. */
export class Poller {
  readonly target: AdminTarget;
  readonly bans: BanList;
  readonly fleet: Fleet;
  private readonly clock: Clock;
  private readonly startedAt: number;
  private readonly totals = new Aggregator();
  private readonly refusals = new RefusalLog(KEPT_REFUSALS);
  private readonly history: Record<TimeRange, RangeHistory> = {
    '2m': new RangeHistory('2m'),
    '1h': new RangeHistory('1h'),
    '24h': new RangeHistory('24h'),
  };
  /** These are made on demand, and serve until the next tick. */
  private readonly summaries = new Map<TimeRange, RangeSummary>();
  /** These two count what has happened since the last tick. */
  private tally = new Tally();
  private callers = emptyRankings();
  /** This many processes answered the last poll. */
  private reporting = 0;
  private tickedAt: number;
  private cancel: Cancel | undefined;
  private polling: Promise<void> = Promise.resolve();
  private queued: Promise<void> | undefined = undefined;

  constructor(target: AdminTarget, clock: Clock) {
    const notes = target.ruleSets().find(({ rules }) => rules.engine.store.notes)?.rules.engine.store.notes;
    this.target = target;
    this.clock = clock;
    this.bans = new BanList(target, () => this.poll());
    this.fleet = new Fleet(notes, this, clock);
    this.startedAt = clock.wallNow();
    this.tickedAt = clock.now();
    this.cancel = clock.after(TICK_MS, () => this.tick(), true);
    this.bans.tick();
  }

  /** Resolves to fresh readings of every metric. */
  async scrape(): Promise<MetricReading[]> {
    await this.poll();
    const { target } = this;
    return this.totals.readings([
      ...target.zeroReadings(),
      ...target.storeReadings(),
      reading('workers.expected', target.status.processes),
      reading('workers.reporting', this.reporting),
      reading('policy.load.timestamp', target.status.loadedAt / 1000),
      reading('policy.reload.failed', Number(target.status.reloadError !== undefined)),
    ]);
  }

  summarize(range: TimeRange): RangeSummary {
    const known = this.summaries.get(range);
    if (known !== undefined) return known;
    const figures = summarize(this.history[range], this.recentSteps);
    const servers = this.totals.gauges.filter(({ metric }) => metric === 'route.servers');
    const upstreams = servers
      .filter(({ labels: [route] }, index) => index < MAX_OTHER_UPSTREAMS || `route ${route}` in figures.totals)
      .map(({ labels: [route = '', url = '', state] }) => ({ route, url, state: state as UpstreamView['state'] }));
    const summary = { ...figures, upstreams, refusals: this.latestRefusals() };
    this.summaries.set(range, summary);
    return summary;
  }

  describeInstance(): Instance {
    const { status } = this.target;
    const steps = this.recentSteps;
    const requests = steps.flatMap(({ tally }) => Object.values(tally.subjects.get('total requests') ?? {}));
    return {
      id: this.fleet.id,
      host: hostname(),
      pid: process.pid,
      processes: status.processes,
      reporting: this.reporting,
      startedAt: this.startedAt,
      loadedAt: status.loadedAt,
      reloadFailed: status.reloadError !== undefined,
      perSecond: sum(requests) / (sum(steps.map(({ seconds }) => seconds)) || 1),
    };
  }

  latestRefusals(): RefusalView[] {
    return firstOfEachKind(this.refusals.read());
  }

  /** Resolves to the latest refusals of these keys, on every instance. */
  async refusalsOf(keys: ReadonlySet<string>, isStoreDown: boolean): Promise<FleetRefusals> {
    const { refusals, missing } = await this.fleet.readRefusals(isStoreDown);
    const all = [...this.refusals.read(), ...refusals];
    return {
      refusals: mergeRefusals(all.filter(({ key, caller = key }) => keys.has(key) || keys.has(caller))),
      missing,
    };
  }

  stores(): StoreView[] {
    const own = this.totals.gauges.filter(({ metric }) => metric.startsWith('store.'));
    const readings = mergeReadings([...this.target.storeReadings(), ...own]);
    return [...new Set(readings.map(({ labels }) => labels[0] as string))].map((name) => {
      const value = (wanted: MetricReading['metric']): number | undefined =>
        readings.find(({ metric, labels }) => metric === wanted && labels[0] === name)?.value;
      return {
        name,
        shared: value('store.degraded') !== undefined,
        degraded: value('store.degraded') === 1,
        outages: Math.max(value('store.outages') ?? 0, this.totals.total({ metric: 'store.outages', labels: [name] })),
        keys: value('store.keys') ?? null,
      };
    });
  }

  close(): Promise<void> {
    this.cancel?.();
    this.cancel = undefined;
    return this.fleet.leave();
  }

  private get recentSteps(): HistoryStep[] {
    return this.history['2m'].steps.slice(-RECENT_SECONDS);
  }

  private async tick(): Promise<void> {
    await this.poll();
    const { clock, tally, callers } = this;
    const now = clock.now();
    const step = { endsAt: clock.wallNow(), seconds: (now - this.tickedAt) / 1000, tally };
    this.tally = new Tally();
    this.callers = emptyRankings();
    this.tickedAt = now;
    await forEachInSteps(this.totals.gauges, (gauge) => tally.addReading(gauge, step.seconds));
    tally.trim();
    const hits = eachRanking((ranking) => callers[ranking].read());
    for (const range of Object.values(this.history)) range.add(step, hits);
    this.summaries.clear();
    if (this.cancel === undefined) return;
    this.bans.tick();
    this.fleet.tick();
    this.cancel = clock.after(TICK_MS, () => this.tick(), true);
  }

  /** Polls never overlap, or an old answer could overwrite a newer one. Calls during a poll share the next poll. */
  private poll(): Promise<void> {
    this.queued ??= this.polling.then(async () => {
      this.queued = undefined;
      const samples = await this.target.status.samples(this.bans.everywhere).catch(() => []);
      await this.totals.add(samples);
      this.reporting = samples.length;
      for (const { counts, callers, refusals } of samples) {
        await forEachInSteps(counts, (count) => this.tally.addReading(count));
        for (const ranking of RANKINGS) this.callers[ranking].merge(callers[ranking]);
        for (const refusal of refusals.toReversed()) this.refusals.add(refusal);
      }
    });
    this.polling = this.queued;
    return this.polling;
  }
}
