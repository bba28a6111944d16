import { Delivery, type Ending, type Holder } from '../delivery.js';
import type { Intake } from '../source.js';
import type { SqsMessage } from './api.js';
import type { Leases } from './leases.js';

/** What the groups of one consumer share. */
export interface Groups {
  readonly intake: Intake<SqsMessage>;
  readonly leases: Leases;
  readonly deferSeconds: number;
  /** Messages that wait behind the first of their group. */
  buffered: number;
}

/**
 * Messages that are handled one after another: those of a FIFO group that came in one receive, or else a single one.
 * SQS gives out no more of a group while any of it is hidden.
 */
export class Group implements Holder<SqsMessage> {
  private readonly shared: Groups;
  private readonly waiting: SqsMessage[];
  private current: Delivery<SqsMessage> | undefined = undefined;

  constructor(messages: SqsMessage[], shared: Groups) {
    this.shared = shared;
    this.waiting = messages;
    shared.buffered += messages.length;
    for (const message of messages) shared.leases.keep(message, () => this.lose());
    this.offerNext();
  }

  settle({ message }: Delivery<SqsMessage>, ending: Ending): void {
    const { leases, deferSeconds } = this.shared;
    if (ending === 'done') {
      leases.delete(message);
      this.offerNext();
    } else {
      const seconds = ending === 'deferred' ? deferSeconds : 0;
      leases.letGo(message, seconds);
      this.letGoOfRest(seconds);
    }
  }

  private offerNext(): void {
    const message = this.waiting.shift();
    if (message === undefined) return;
    this.shared.buffered--;
    this.current = new Delivery(message, this);
    this.shared.intake.offer(this.current);
  }

  private lose(): void {
    this.letGoOfRest(0);
    this.shared.intake.lose(this.current as Delivery<SqsMessage>);
  }

  private letGoOfRest(seconds: number): void {
    this.shared.buffered -= this.waiting.length;
    for (const message of this.waiting.splice(0)) this.shared.leases.letGo(message, seconds);
  }
}
