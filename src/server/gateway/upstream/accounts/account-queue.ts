import type { Cancel, Clock } from '../../../../base/clock.js';
import type { Eventually } from '../../../../base/eventually.js';
import { FairQueue, type Queued } from '../../../../base/fair-queue.js';

/** A queue polls a shared store, because this process is not told when another gives something back. */
const POLL_MS = 50;
const MAX_ATTEMPTS_AT_ONCE = 256;

/** This says that no account has room for a request. */
export interface AccountDenial {
  /** The first account will have room at this time, which may be `Infinity`. */
  readonly readyAt: number;
  /** Whether room may be made at any moment, by a request that ends. */
  readonly mayEndSooner: boolean;
}

export interface AccountWaiter extends Queued<AccountWaiter> {
  /** A caller's turns are counted in this. */
  readonly share: number;
  readonly deadline: number;
  /** Tries each account. It returns nothing if the request needs no more tries, and it never rejects. */
  attempt(): Eventually<AccountDenial | undefined>;
  /** Ends the wait. There is no denial if the gateway is stopping. */
  refuse(denial: AccountDenial | undefined): void;
}

/** The queues of one gateway. Routes may share accounts, so what one request gives back wakes them all. */
export class AccountQueues {
  readonly occupied = new Set<AccountQueue>();
  isClosed = false;

  wake(): void {
    for (const queue of this.occupied) void queue.serve();
  }

  close(): void {
    this.isClosed = true;
    for (const queue of this.occupied) queue.refuseAll();
  }
}

/**
 * Holds a route's requests until any of its accounts has room. Callers take turns, and each caller's requests keep
 * their order. The limiter's own queue cannot do this, since it waits for all of a call's limits.
 */
export class AccountQueue {
  private readonly all: AccountQueues;
  private readonly clock: Clock;
  private readonly isShared: boolean;
  private readonly later = new FairQueue<AccountWaiter>();
  /** These waiters have left `later`, because their turn has come. They are in the order of their turns. */
  private readonly due = new Set<AccountWaiter>();
  private readonly deadlines = new Map<AccountWaiter, Cancel>();
  private latestDenial: AccountDenial | undefined = undefined;
  private cancelNextTry: Cancel | undefined = undefined;
  private isServing = false;
  /** Whether something has changed since the attempts that are under way were begun. */
  private isStale = false;

  constructor(all: AccountQueues, clock: Clock, isShared: boolean) {
    this.all = all;
    this.clock = clock;
    this.isShared = isShared;
  }

  /** A request is tried at once if nobody is waiting, and otherwise when its turn comes. */
  enter(waiter: AccountWaiter): void {
    if (this.deadlines.size > 0) {
      this.hold(waiter);
      return;
    }
    const denial = waiter.attempt();
    if (denial instanceof Promise) void denial.then((answer) => this.mayWait(waiter, answer) && this.hold(waiter));
    else if (this.mayWait(waiter, denial)) this.hold(waiter);
  }

  leave(waiter: AccountWaiter): void {
    if (this.remove(waiter)) void this.serve();
  }

  refuseAll(): void {
    const waiters = [...this.deadlines.keys()];
    for (const waiter of waiters) this.remove(waiter);
    for (const waiter of waiters) waiter.refuse(undefined);
  }

  /**
   * Tries the waiters in turn, until one must go on waiting. With a shared store, the number that are tried at once
   * doubles while they pass, since a queue that took a round trip for each might never catch up with new requests.
   */
  async serve(): Promise<void> {
    this.isStale = true;
    if (this.isServing) return;
    this.isServing = true;
    this.cancelNextTry?.();
    for (let width = 1; this.deadlines.size > 0; ) {
      this.isStale = false;
      const [denial] = await this.attempt(this.takeTurns(width));
      width = denial === undefined && this.isShared ? Math.min(2 * width, MAX_ATTEMPTS_AT_ONCE) : 1;
      if (denial === undefined || this.isStale) continue;
      const waitMs = Math.min(
        denial.readyAt - this.clock.now(),
        this.isShared && denial.mayEndSooner ? POLL_MS : Infinity,
      );
      this.cancelNextTry = this.clock.after(waitMs, () => void this.serve(), true);
      break;
    }
    this.isServing = false;
  }

  /** Returns the denials of those who are still waiting. */
  private async attempt(waiters: readonly AccountWaiter[]): Promise<AccountDenial[]> {
    const denials = await Promise.all(waiters.map((waiter) => this.attemptOne(waiter)));
    return denials.filter((denial) => denial !== undefined);
  }

  private async attemptOne(waiter: AccountWaiter): Promise<AccountDenial | undefined> {
    const denial = await waiter.attempt();
    if (!this.due.has(waiter)) return undefined;
    if (this.mayWait(waiter, denial)) return denial;
    this.remove(waiter);
    return undefined;
  }

  private takeTurns(count: number): AccountWaiter[] {
    for (let next = this.later.peek(); next !== undefined && this.due.size < count; next = this.later.peek()) {
      this.later.served(next, next.share);
      this.later.remove(next);
      this.due.add(next);
    }
    return [...this.due].slice(0, count);
  }

  /** Refuses a waiter at once if it is sure to miss its deadline. */
  private mayWait(waiter: AccountWaiter, denial: AccountDenial | undefined): boolean {
    if (denial === undefined) return false;
    if ((denial.mayEndSooner ? this.clock.now() : denial.readyAt) >= waiter.deadline) {
      waiter.refuse(denial);
      return false;
    }
    this.latestDenial = denial;
    return true;
  }

  private hold(waiter: AccountWaiter): void {
    if (this.all.isClosed) {
      waiter.refuse(undefined);
      return;
    }
    const expire = (): void => {
      this.leave(waiter);
      waiter.refuse(this.latestDenial);
    };
    this.later.push(waiter, 1);
    this.deadlines.set(waiter, this.clock.after(waiter.deadline - this.clock.now(), expire, true));
    this.all.occupied.add(this);
    if (this.deadlines.size === 1) void this.serve();
  }

  /** Returns whether it was the waiter's turn. */
  private remove(waiter: AccountWaiter): boolean {
    const cancelDeadline = this.deadlines.get(waiter);
    if (cancelDeadline === undefined) return false;
    cancelDeadline();
    this.deadlines.delete(waiter);
    if (this.deadlines.size === 0) this.all.occupied.delete(this);
    if (this.due.delete(waiter)) return true;
    this.later.remove(waiter);
    return false;
  }
}
