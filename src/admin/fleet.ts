// The instances on a shared store tell each other of themselves and their latest refusals through its notes. Their
// figures are far larger, so an instance leaves those only while a dashboard on another one is asking for them.
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import type { Clock } from '../base/clock.js';
import { inBackground } from '../base/eventually.js';
import type { Notes } from '../stores/store.js';
import { type InstanceView, RANGES, type RefusalView, type TimeRange } from './api.js';
import type { RangeSummary } from './summary.js';

/** The number is the version of the notes' format, so that releases which differ in it ignore each other. */
const INSTANCES = 'instances-1';
const REFUSALS = 'refusals-1';
const figuresOf = (range: TimeRange): string => `figures-1-${range}`;
const NOTE_LIFE_MS = 10_000;
/** A range counts as watched for this long after a dashboard has asked for it. */
const WATCH_MS = 60_000;
/** While no dashboard is open, the notes are exchanged this often. Otherwise it is done at each tick. */
const IDLE_INTERVAL_MS = 2000;

export type Instance = Omit<InstanceView, 'isIncluded'>;

export interface OtherInstance {
  readonly instance: Instance;
  /** It is missing if its figures have not been asked for, or have not arrived yet. */
  readonly summary: RangeSummary | undefined;
}

interface OwnFigures {
  describeInstance(): Instance;
  summarize(range: TimeRange): RangeSummary;
  latestRefusals(): RefusalView[];
}

interface InstanceNote {
  readonly instance: Instance;
  readonly watches: readonly TimeRange[];
}

interface FiguresNote {
  readonly id: string;
  readonly summary: RangeSummary;
}

interface RefusalsNote {
  readonly id: string;
  readonly refusals: readonly RefusalView[];
}

export interface FleetRefusals {
  readonly refusals: RefusalView[];
  /** The refusals of these instances could not be read. */
  readonly missing: Instance[];
}

/** Exchanges figures with the other instances on a store. */
export class Fleet {
  readonly id: string = randomUUID();
  /** It is missing if the store is this instance's own, or cannot hold notes. */
  private readonly notes: Notes | undefined;
  private readonly own: OwnFigures;
  private readonly clock: Clock;
  private readonly watchedUntil = new Map<TimeRange, number>();
  private others: readonly InstanceNote[] = [];
  private figures = new Map<TimeRange, readonly FiguresNote[]>();
  private exchanging: Promise<unknown> | undefined = undefined;
  private nextExchangeAt = -Infinity;

  constructor(notes: Notes | undefined, own: OwnFigures, clock: Clock) {
    this.notes = notes;
    this.own = own;
    this.clock = clock;
  }

  /** Returns the other instances. Given a range, it adds their figures, and asks them to keep those coming. */
  peers(range: TimeRange | undefined): OtherInstance[] {
    if (range !== undefined) this.watchedUntil.set(range, this.clock.now() + WATCH_MS);
    const figures = (range && this.figures.get(range)) ?? [];
    return this.others.map(({ instance }) => ({
      instance,
      summary: figures.find(({ id }) => id === instance.id)?.summary,
    }));
  }

  /** Reads the refusals that the other instances have last left. It does not wait for a store that is known to be down. */
  async readRefusals(isStoreDown: boolean): Promise<FleetRefusals> {
    const others = this.others.map(({ instance }) => instance);
    const texts = others.length === 0 || isStoreDown ? [] : await this.notes?.read(REFUSALS).catch(() => []);
    const notes = await Promise.all((texts ?? []).map(unpack<RefusalsNote>));
    const byId = new Map(notes.map(({ id, refusals }) => [id, refusals]));
    return {
      refusals: others.flatMap(({ id }) => byId.get(id) ?? []),
      missing: others.filter(({ id }) => !byId.has(id)),
    };
  }

  /** Exchanges notes in the background, if it is time to. */
  tick(): void {
    const { notes, clock } = this;
    const watches = RANGES.filter((range) => (this.watchedUntil.get(range) ?? -Infinity) > clock.now());
    const isWatched = watches.length > 0 || this.others.some((other) => other.watches.length > 0);
    if (notes === undefined || this.exchanging !== undefined || (!isWatched && clock.now() < this.nextExchangeAt))
      return;
    this.nextExchangeAt = clock.now() + IDLE_INTERVAL_MS;
    this.exchanging = this.exchange(notes, watches)
      // Old figures would pass for new ones, so they are dropped while the store is unreachable.
      .catch(() => this.figures.clear())
      .finally(() => {
        this.exchanging = undefined;
      });
  }

  /** Takes this instance off the others' lists at once. */
  async leave(): Promise<void> {
    await this.exchanging;
    await inBackground(() => this.notes?.write(INSTANCES, this.id, '', 0));
  }

  private async exchange(notes: Notes, watches: readonly TimeRange[]): Promise<void> {
    const { id, own } = this;
    const note: InstanceNote = { instance: own.describeInstance(), watches };
    await notes.write(INSTANCES, id, JSON.stringify(note), NOTE_LIFE_MS);
    this.others = (await notes.read(INSTANCES))
      .map((text): InstanceNote => JSON.parse(text))
      .filter(({ instance }) => instance.id !== id)
      .sort((a, b) => a.instance.startedAt - b.instance.startedAt);
    if (this.others.length > 0)
      await notes.write(REFUSALS, id, await pack({ id, refusals: own.latestRefusals() }), NOTE_LIFE_MS);
    for (const range of new Set(this.others.flatMap((other) => other.watches))) {
      await notes.write(figuresOf(range), id, await pack({ id, summary: own.summarize(range) }), NOTE_LIFE_MS);
    }
    const figures = new Map<TimeRange, FiguresNote[]>();
    for (const range of this.others.length === 0 ? [] : watches) {
      const all = await Promise.all((await notes.read(figuresOf(range))).map(unpack<FiguresNote>));
      figures.set(
        range,
        all.filter((other) => other.id !== id),
      );
    }
    this.figures = figures;
  }
}

async function pack(note: FiguresNote | RefusalsNote): Promise<string> {
  return (await promisify(gzip)(JSON.stringify(note))).toString('base64');
}

async function unpack<Note>(text: string): Promise<Note> {
  return JSON.parse((await promisify(gunzip)(Buffer.from(text, 'base64'))).toString());
}
