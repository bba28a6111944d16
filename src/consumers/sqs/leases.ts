import type { Cancel } from '../../base/clock.js';
import type { ConsumerSettings } from '../settings.js';
import type { SqsMessage } from './api.js';
import { SqsBatcher } from './batcher.js';
import type { QueueClient } from './queue-client.js';
import { RedriveGuard } from './redrive.js';

const DELETE_LINGER_MS = 50;
/** Leases are checked this many times per visibility timeout, and renewed once half of their time has gone. */
const CHECKS_PER_TIMEOUT = 6;

interface VisibilityLease {
  expiresAt: number;
  renewing: boolean;
  readonly onLost: () => void;
}

interface VisibilityChange {
  readonly message: SqsMessage;
  readonly seconds: number;
  readonly askedAt: number;
}

interface LeaseListener {
  /** This is called when a delete has ended. */
  wake(): void;
  report(error: unknown): void;
}

/** Keeps received messages hidden until each is deleted or released. */
export class VisibilityLeases {
  readonly guard: RedriveGuard;
  private readonly settings: ConsumerSettings<SqsMessage>;
  private readonly seconds: number;
  private readonly leases = new Map<SqsMessage, VisibilityLease>();
  private readonly deletes: SqsBatcher<SqsMessage>;
  private readonly changes: SqsBatcher<VisibilityChange>;
  private readonly returning = new Set<Promise<void>>();
  private cancelCheck: Cancel | undefined = undefined;

  constructor(
    queue: QueueClient,
    seconds: number,
    settings: ConsumerSettings<SqsMessage>,
    { wake, report }: LeaseListener,
  ) {
    this.settings = settings;
    this.seconds = seconds;
    this.guard = new RedriveGuard(queue, settings.clock, report);
    this.deletes = new SqsBatcher(settings, {
      // On a FIFO queue a delete must not wait, since the rest of the group cannot be received before it.
      lingerMs: queue.isFifo ? 0 : DELETE_LINGER_MS,
      send: (messages) => queue.delete(messages),
      ended: wake,
      report,
    });
    this.changes = new SqsBatcher(settings, {
      lingerMs: 0,
      send: (changes) => queue.changeVisibility(changes),
      ended: ({ message, askedAt }, accepted) => {
        const lease = this.leases.get(message);
        if (lease === undefined) return;
        lease.renewing = false;
        if (accepted) lease.expiresAt = askedAt + 1000 * seconds;
      },
      report,
    });
  }

  get undeleted(): number {
    return this.deletes.size;
  }

  /** `onLost` is called if the message could not be kept hidden. */
  track(message: SqsMessage, onLost: () => void): void {
    this.leases.set(message, { expiresAt: this.settings.clock.now() + 1000 * this.seconds, renewing: false, onLost });
    this.scheduleCheck();
  }

  delete(message: SqsMessage): void {
    this.leases.delete(message);
    this.deletes.add(message);
  }

  /** Makes the message visible after `seconds`, unless its lease has expired and another consumer may have it. */
  release(message: SqsMessage, seconds: number): void {
    const expiresAt = this.leases.get(message)?.expiresAt ?? -Infinity;
    this.leases.delete(message);
    if (expiresAt > this.settings.clock.now()) this.changes.add({ message, seconds, askedAt: 0 });
  }

  /** Gives back a message whose handler has not failed, in a way that ensures that it is received again. */
  handBack(message: SqsMessage): void {
    if (!this.leases.has(message)) return;
    const returned = this.guard.replace(message).then((replaced) => {
      this.returning.delete(returned);
      if (replaced) this.delete(message);
      else this.release(message, 0);
    });
    this.returning.add(returned);
  }

  /** Gives back a message that arrived after the consumer had closed. */
  handBackLate(message: SqsMessage): void {
    this.leases.set(message, { expiresAt: Infinity, renewing: false, onLost() {} });
    this.handBack(message);
  }

  async close(): Promise<void> {
    this.cancelCheck?.();
    await Promise.all(this.returning);
    await Promise.all([this.deletes.flush(), this.changes.flush()]);
  }

  private scheduleCheck(): void {
    this.cancelCheck ??= this.settings.clock.after((1000 * this.seconds) / CHECKS_PER_TIMEOUT, () =>
      this.checkLeases(),
    );
  }

  private checkLeases(): void {
    const { seconds } = this;
    const now = this.settings.clock.now();
    this.cancelCheck = undefined;
    for (const [message, lease] of this.leases) {
      if (now >= lease.expiresAt) {
        this.leases.delete(message);
        lease.onLost();
      } else if (!lease.renewing && lease.expiresAt - now <= (1000 * seconds) / 2) {
        lease.renewing = true;
        this.changes.add({ message, seconds, askedAt: now });
      }
    }
    if (this.leases.size > 0) this.scheduleCheck();
  }
}
