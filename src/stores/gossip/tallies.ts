import type { Clock } from '../../base/clock.js';
import type { Limit } from '../store.js';
import type { Report } from './message.js';
import { type Locality, Tally } from './tally.js';

interface Book {
  readonly limit: Limit;
  readonly clock: Clock | undefined;
  readonly tallies: Map<string, Tally>;
  /** On `performance.now()`: when the store started, or the book last dropped tallies that were in use. */
  completeSince: number;
}

/** All tallies, and the order in which they are told: those that have changed, then the rest in rotation. */
export class Tallies {
  private readonly locality: Locality;
  private readonly maxKeys: number;
  private readonly startedAt = performance.now();
  private readonly books = new Map<string, Book>();
  private readonly changed = new Set<Tally>();
  private rotation: Iterator<Tally> = this.all();

  constructor(locality: Locality, maxKeys: number) {
    this.locality = locality;
    this.maxKeys = maxKeys;
  }

  open(limit: Limit, clock: Clock | undefined): void {
    if (!this.books.has(limit.id))
      this.books.set(limit.id, { limit, clock, tallies: new Map(), completeSince: this.startedAt });
  }

  /** The tally of a key that is about to change here. */
  change(limit: Limit, key: string): Tally {
    const tally = this.find(this.books.get(limit.id) as Book, key);
    tally.limit = limit;
    if (!this.changed.has(tally)) {
      this.changed.add(tally);
      tally.linger();
    }
    return tally;
  }

  /** Ignores a limit that no limiter here has yet. The peer will tell of it again. */
  merge(peer: string, report: Report): void {
    const [limitId, key, , , , own, usage, , , , blockMs] = report;
    const book = this.books.get(limitId);
    // A report of nothing starts no tally, or two peers would keep one alive for ever.
    if (book?.tallies.has(key) || (book !== undefined && (own > 0 || usage > 0 || blockMs > 0)))
      this.find(book, key).merge(peer, report);
  }

  /** For a peer that knows nothing yet. */
  tellAll(): void {
    for (const tally of this.all()) this.changed.add(tally);
  }

  *news(): Generator<Report> {
    for (const tally of this.changed) {
      this.changed.delete(tally);
      yield* this.reportOf(tally);
    }
  }

  /** Goes on where it last stopped, to the end of the round at most. */
  *reminders(): Generator<Report> {
    for (let next = this.rotation.next(); !next.done; next = this.rotation.next()) yield* this.reportOf(next.value);
    this.rotation = this.all();
  }

  private reportOf(tally: Tally): Report[] {
    const report = tally.report();
    if (report !== undefined) return [report];
    this.drop(tally);
    return [];
  }

  private find(book: Book, key: string): Tally {
    const { limit, clock, tallies } = book;
    let tally = tallies.get(key);
    if (tally !== undefined) return tally;
    if (limit.capped && tallies.size >= this.maxKeys) this.dropOldest(book);
    tally = new Tally(this.locality, limit, key, clock, book.completeSince);
    tallies.set(key, tally);
    return tally;
  }

  /** Their usage stays in the store, and their next call starts a new count. Many at once, as a `Map` likes it. */
  private dropOldest(book: Book): void {
    const { tallies } = book;
    book.completeSince = performance.now();
    let count = Math.ceil(tallies.size / 32);
    // Those with news go last: peers would never hear of it.
    for (const evenWithNews of [false, true]) {
      for (const tally of tallies.values()) {
        if (!evenWithNews && this.changed.has(tally)) continue;
        if (count-- === 0) return;
        this.drop(tally);
      }
    }
  }

  private drop(tally: Tally): void {
    this.changed.delete(tally);
    this.books.get(tally.limit.id)?.tallies.delete(tally.key);
  }

  private *all(): Generator<Tally> {
    for (const { tallies } of this.books.values()) yield* tallies.values();
  }
}
