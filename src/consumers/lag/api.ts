import type { ClockOption } from '../../base/clock.js';
import type { Duration } from '../../base/duration.js';
import type { Listenable } from '../../base/events.js';
import type { Consumer } from '../api.js';

/** `monitorLag` takes these options for every broker. */
export interface MonitorOptions {
  /** The lag is read this often. Default 1 s. */
  interval?: Duration | undefined;
  /** Rates are fitted to the readings in this window, which must be at least one interval. Default 30 intervals. */
  window?: Duration | undefined;
  /** `consumersNeeded` is enough to keep up with arrivals and clear the lag in this time. Default 1 minute. */
  drainWithin?: Duration | undefined;
  /** Give the messages a second that one consumer can handle, or a consumer to measure. Kafka measures the group. */
  consumerRate?: number | Pick<Consumer, 'stats'> | undefined;
  /** This many consumers exist now. The default is the broker's count, except on SQS and Confluent's client. */
  consumers?: number | (() => number | Promise<number>) | undefined;
  /** The default is the system clock. */
  clock?: ClockOption | undefined;
}

export interface LagReading {
  /** This many messages are waiting: uncommitted on Kafka, ready on RabbitMQ, or visible on SQS. */
  lag: number;
  /** The lag changes by this many messages a second. The trend is negative while the queue drains. */
  trend: number;
  /** At this trend, the lag is gone after this time. It is `Infinity` if the lag is not falling. */
  drainMs: number;
  /** This many consumers exist, if that is known. */
  consumers: number | undefined;
  /** This many consumers are needed. It is unknown without `consumers` and a consumer's rate. */
  consumersNeeded: number | undefined;
}

export interface MonitorStats {
  /** There is no reading before the first read, or while the broker cannot be read. */
  reading: LagReading | undefined;
  /** This many reads have failed. */
  errors: number;
}

export interface MonitorEvents {
  reading: LagReading;
  /** A read has failed. With no listener, the first failure of each outage is written to the console. */
  error: { error: unknown };
}

export interface LagMonitor extends Listenable<MonitorEvents> {
  stats(): MonitorStats;
  /** Reads now, or joins the read that is under way. Rejects if that fails. */
  read(): Promise<LagReading>;
  /** Stops reading. The client stays open. */
  close(): Promise<void>;
}

export interface ProducerThrottleOptions {
  /** The monitor comes from `monitorLag`. */
  monitor: LagMonitor;
  /** The lag must not exceed this. */
  high: number;
  /** Sends are slowed from this lag on, and more so as it nears `high`. The default is half of `high`. */
  low?: number | undefined;
  /** At `high`, a send either waits for room (`block`, the default) or is rejected at once (`reject`). */
  whenFull?: 'block' | 'reject' | undefined;
  /**
   * While the lag cannot be read, the throttle counts every send since the last reading as lag and so stops at `high`
   * (`estimate`, the default), or it lets every send go (`allow`), or none (`deny`).
   */
  onLagUnknown?: 'estimate' | 'allow' | 'deny' | undefined;
  /** This many throttles feed the queue, and each takes an equal share of the room. Default 1. */
  producers?: number | undefined;
  /** A send waits at most this long. Default 30 s. */
  maxWait?: Duration | undefined;
  /** At most this many calls may wait behind the first. Default 10,000. */
  queue?: number | undefined;
}

export interface SendOptions {
  /** This many messages are about to be sent. Default 1. */
  cost?: number | undefined;
  /** Aborting ends the wait with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** The state is `unknown` while the lag cannot be read, and `blocked` while RabbitMQ accepts no messages. */
export type ThrottleState = 'open' | 'slow' | 'full' | 'unknown' | 'blocked';

export interface ThrottleStats {
  state: ThrottleState;
  /** The estimate is the last reading plus what has been admitted since. */
  estimatedLag: number;
  waiting: number;
  /** `admitted` and `refused` count the calls so far. */
  admitted: number;
  refused: number;
}

export interface ThrottleEvents {
  state: { state: ThrottleState; previous: ThrottleState };
}

export interface ProducerThrottle extends Listenable<ThrottleEvents> {
  /** Resolves, in order of arrival, when the producer may send. Otherwise it rejects with a `RejectedError`. */
  wait(options?: SendOptions): Promise<void>;
  stats(): ThrottleStats;
  /** Rejects waiters and later calls with `closed`. The monitor stays open. */
  close(): Promise<void>;
}
