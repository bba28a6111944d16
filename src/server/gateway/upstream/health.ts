import type { Clock } from '../../../base/clock.js';
import type { HealthLog } from './health-log.js';

/** A server is left out after this many answers of 502, 503 or 504 with no other answer between them. */
const MAX_ERRORS = 5;
/** A server that has passed a health check is left out once it has failed this many in a row. */
const MAX_FAILED_PROBES = 2;

/** What is known of one server's health: whether it answers, how it answers, and what its health check says. */
export class EndpointHealth {
  private readonly clock: Clock;
  private readonly log: HealthLog;
  /** This counts the requests in a row that have ended with no response. */
  private failures = 0;
  /** This counts the error answers in a row, and `strikes` those of them that came while another server was well. */
  private errors = 0;
  private strikes = 0;
  /** This is when the server was left out, or was last given a trial request since then. */
  private leftOutAt: number | undefined = undefined;
  /** It starts one short of the limit, so that a server which has never passed is left out at its first failure. */
  private failedProbes = MAX_FAILED_PROBES - 1;

  constructor(clock: Clock, log: HealthLog) {
    this.clock = clock;
    this.log = log;
  }

  get isDead(): boolean {
    return this.leftOutAt !== undefined && !this.isOutlier;
  }

  /** Whether the server is in use, and its latest answer was not an error. */
  get isWell(): boolean {
    return this.errors === 0 && this.leftOutAt === undefined && !this.failsProbes;
  }

  /** A server is `down` if it does not answer or fails its health check, and `failing` if it answers only errors. */
  get state(): 'up' | 'failing' | 'down' {
    return this.isDead || this.failsProbes ? 'down' : this.answersOnlyErrors ? 'failing' : 'up';
  }

  get answersOnlyErrors(): boolean {
    return this.errors >= MAX_ERRORS;
  }

  private get isOutlier(): boolean {
    return this.strikes >= MAX_ERRORS;
  }

  private get failsProbes(): boolean {
    return this.failedProbes >= MAX_FAILED_PROBES;
  }

  isLeftOut(forMs: number): boolean {
    return this.failsProbes || (this.leftOutAt !== undefined && this.clock.now() - this.leftOutAt < forMs);
  }

  /** A server that was left out gets a single request as its trial, and stays out unless that goes well. */
  chosen(): void {
    if (this.leftOutAt !== undefined) this.leftOutAt = this.clock.now();
  }

  /** The server is dead once `deadAfter` requests in a row have ended with no response. */
  failed(deadAfter: number): void {
    if (++this.failures < deadAfter) return;
    this.leftOutAt = this.clock.now();
    this.log.leftOut('it does not answer');
  }

  /** A response has begun. */
  responded(): void {
    this.failures = 0;
    if (this.isDead) this.readmit();
  }

  answeredWell(): void {
    this.errors = 0;
    this.readmit();
  }

  answeredError(isAnotherWell: boolean): void {
    this.errors++;
    if (!isAnotherWell || ++this.strikes !== MAX_ERRORS) return;
    this.leftOutAt = this.clock.now();
    this.log.leftOut('it answers only 502, 503 or 504');
  }

  /** Takes a server that answers only errors back into use, because the others do no better. */
  forgiveErrors(): void {
    if (this.isOutlier) this.readmit('the others answer no better');
  }

  passedProbe(): void {
    const wasFailing = this.failsProbes;
    this.failedProbes = 0;
    if (!wasFailing) return;
    // The server has probably been restarted, so what it did before no longer counts.
    this.failures = this.errors = this.strikes = 0;
    this.leftOutAt = undefined;
    this.log.back();
  }

  failedProbe(cause: string): void {
    if (++this.failedProbes !== MAX_FAILED_PROBES) return;
    this.log.leftOut(`its health check failed: ${cause}`);
  }

  private readmit(cause?: string): void {
    this.strikes = 0;
    if (this.leftOutAt === undefined) return;
    this.leftOutAt = undefined;
    if (!this.failsProbes) this.log.back(cause);
  }
}
