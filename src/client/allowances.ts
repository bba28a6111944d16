import type { Remaining } from '../signals/allowances.js';

const MAX_ALLOWANCES = 16;
/** A wait is believed for this long at most, after which one call asks again. */
export const MAX_WAIT_MS = 3_600_000;
/** For a server that says what is left, but not until when. */
const ASSUMED_RESET_MS = 1000;
/** Before the first answer. */
const FIRST_PROBES = 8;
/** Probes double this often while none is answered, so that a slow call holds the others up only briefly. */
const PROBE_DOUBLING_MS = 1000;

/** A reset that recedes by more than rounding explains, as calls are made, is that of a bucket that refills steadily. */
const RECEDING_MS = 2000;
/** Such a bucket wastes its refill once it is full, so it is asked again after this part of its reset. */
const REFILL_PART = 0.1;

interface Allowance {
  remaining: number;
  resetAt: number;
  seenAt: number;
  /** What was said when this run of falling figures began. */
  readonly first: { readonly remaining: number; readonly resetAt: number };
  readonly countsRequests: boolean;
}

/** What a server has said is left, less what is in flight. Where that is not known, a few calls go first to ask. */
export class Allowances {
  inFlight = 0;
  private readonly known = new Map<string, Allowance>();
  /** The allowances that have shown themselves to refill steadily, each with a size that it has at least. */
  private readonly refilling = new Map<string, number>();
  /** While it has yet to learn: how many may go at first, and since when. */
  private probing: { readonly calls: number; since: number; sent: number } | undefined;

  /** Only where answers have headers is there anything to wait for at first. */
  constructor(expectsHeaders: boolean) {
    this.probing = expectsHeaders ? { calls: FIRST_PROBES, since: Number.NaN, sent: 0 } : undefined;
  }

  /** When the next call may go, unless an answer says sooner. It is `firm` if no answer can. */
  nextAt(now: number): { at: number; firm: boolean } | undefined {
    if (this.known.size === 0 && this.probing === undefined) return undefined;
    let at = now;
    let firm = false;
    for (const [name, { remaining, resetAt, countsRequests }] of this.known) {
      if (now >= resetAt) {
        this.known.delete(name);
        // Some servers' reset brings back the whole limit, and others' only one call. With room left it matters not.
        if (remaining - this.inFlight < FIRST_PROBES) this.probe(1);
      } else if (remaining - (countsRequests ? this.inFlight : 0) < 1 && resetAt > at) {
        at = resetAt;
        firm = remaining < 1;
      }
    }
    const { probing } = this;
    if (at === now && probing !== undefined && probing.sent >= probing.calls) {
      at = probing.since + (Math.floor(Math.log2(probing.sent / probing.calls)) + 1) * PROBE_DOUBLING_MS;
    }
    return at > now ? { at, firm } : undefined;
  }

  sent(now: number): void {
    this.inFlight++;
    if (this.probing !== undefined && this.probing.sent++ === 0) this.probing.since = now;
  }

  /** A call has ended. `figures` is `undefined` if it brought no answer. */
  ended(sentAt: number, figures: readonly Remaining[] | undefined, now: number): void {
    this.inFlight--;
    if (this.probing !== undefined && sentAt >= this.probing.since) {
      if (figures === undefined) this.probing.sent = Math.max(0, this.probing.sent - 1);
      else this.probing = undefined;
    }
    if (figures?.length) this.learn(sentAt, figures, now);
  }

  learn(sentAt: number, figures: readonly Remaining[], now: number): void {
    for (const { name, remaining, resetMs = ASSUMED_RESET_MS, countsRequests } of figures) {
      const resetAt = now + Math.min(resetMs, MAX_WAIT_MS);
      const last = this.known.get(name);
      // Of answers that were under way together, the lowest figure is the latest.
      if (last !== undefined && sentAt <= last.seenAt && now < last.resetAt && remaining >= last.remaining) continue;
      if (last === undefined && this.known.size === MAX_ALLOWANCES) continue;
      const first = last !== undefined && remaining < last.first.remaining ? last.first : { remaining, resetAt };
      const recedes = resetAt > first.resetAt + RECEDING_MS && this.refilling.size < MAX_ALLOWANCES;
      if (recedes && !this.refilling.has(name)) this.refilling.set(name, first.remaining);
      // Never so soon that a whole call could not have come back.
      const part = Math.min(1, Math.max(REFILL_PART, 2 / (this.refilling.get(name) ?? 0)));
      this.known.set(name, { remaining, resetAt: now + (resetAt - now) * part, seenAt: now, first, countsRequests });
    }
  }

  /** A refusal has set the wait, which overrules what was known. */
  forget(): void {
    if (this.known.size > 0) this.probe(1);
    this.known.clear();
    this.refilling.clear();
  }

  private probe(calls: number): void {
    this.probing ??= { calls, since: Number.NaN, sent: 0 };
  }
}
