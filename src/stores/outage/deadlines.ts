import { nextTask } from '../../base/next-task.js';

/** If a timer fires later than this, it was this process's event loop that stalled. */
const STALL_MS = 25;

/**
 * Watches the deadlines of requests to a server, on one timer. Time in which this process's own event loop stalled is
 * not held against the server. Times are by `performance.now()`.
 */
export class Deadlines<Request> {
  /**
   * Few requests are in flight at once. A `Map` would also keep finished ones alive: the tables that it has outgrown
   * stay linked until a full garbage collection, and each request may hold a whole batch.
   */
  private watched: { readonly request: Request; deadline: number }[] = [];
  private readonly timeout: number;
  private readonly onMissed: (request: Request) => void;
  private timer: ReturnType<typeof setTimeout> | undefined = undefined;

  /** `timeout` is the usual time that a request is given. A request is removed before `onMissed` is called. */
  constructor(timeout: number, onMissed: (request: Request) => void) {
    this.timeout = timeout;
    this.onMissed = onMissed;
  }

  get size(): number {
    return this.watched.length;
  }

  get(request: Request): number | undefined {
    return this.watched.find((entry) => entry.request === request)?.deadline;
  }

  /** Returns the requests that are being watched, oldest first. */
  requests(): Request[] {
    return this.watched.map(({ request }) => request);
  }

  set(request: Request, deadline: number): void {
    const entry = this.watched.find((other) => other.request === request);
    if (entry === undefined) this.watched.push({ request, deadline });
    else entry.deadline = deadline;
    if (this.timer === undefined) this.watch(deadline);
    else this.timer.ref?.();
  }

  /** Returns whether the request was being watched. */
  delete(request: Request): boolean {
    const { size } = this;
    this.watched = this.watched.filter((entry) => entry.request !== request);
    if (this.size === 0) this.timer?.unref?.();
    return this.size < size;
  }

  /** The deadlines are checked only after a turn of I/O, in case a reply is waiting to be read. */
  private watch(until: number): void {
    const due = Math.min(until, performance.now() + this.timeout / 4);
    this.timer = setTimeout(() => nextTask(() => this.check(due)), due - performance.now());
  }

  private check(due: number): void {
    const now = performance.now();
    const stall = now - due > STALL_MS ? now - due : 0;
    for (const entry of this.watched) {
      entry.deadline = Math.max(entry.deadline, Math.min(entry.deadline + stall, now + this.timeout));
    }
    // One missed deadline may make the listener give up on other requests.
    for (const { request } of this.watched.filter(({ deadline }) => deadline <= now)) {
      if (this.delete(request)) this.onMissed(request);
    }
    this.timer = undefined;
    if (this.size > 0) this.watch(Math.min(...this.watched.map(({ deadline }) => deadline)));
  }
}
