import { buildConnector, Client } from 'undici';
import type { Clock } from '../../base/clock.js';
import type { UpstreamTls } from '../../policy/gateway-tls.js';
import type { Log } from '../log.js';

/** Beyond this, connections that a peak left behind are closed at once, and not when they time out. */
const MAX_IDLE = 4096;

/** One server behind the gateway: the connections to it, and whether it is alive. */
export class Upstream {
  readonly origin: string;
  private readonly clock: Clock;
  private readonly log: Log;
  private readonly connect: buildConnector.connector;
  /** A stack, so that spare ones time out. Undici's own pool searches all its connections for each request. */
  private readonly idle: Client[] = [];
  private retired = false;
  private failures = 0;
  /** When it was found dead, or last given a request while dead. */
  private deadAt: number | undefined = undefined;

  constructor(origin: string, tls: UpstreamTls | undefined, connectMs: number, clock: Clock, log: Log) {
    const { verify = true, servername, ...credentials } = tls ?? {};
    const connect = buildConnector({ ...credentials, rejectUnauthorized: verify, timeout: connectMs });
    this.origin = origin;
    this.clock = clock;
    this.log = log;
    // Undici would ask for the name in the Host header, which with `preserveHost` is the client's to choose.
    this.connect = (options, callback) => connect({ ...options, servername }, callback);
  }

  /** A connection for one request, to be given back or destroyed. */
  take(): Client {
    return this.idle.pop() ?? this.takeNew();
  }

  takeNew(): Client {
    return new Client(this.origin, { connect: this.connect });
  }

  giveBack(connection: Client): void {
    if (this.retired || this.idle.length >= MAX_IDLE) void connection.close();
    else this.idle.push(connection);
  }

  /** Closes each connection when it is free. Requests that are still on their way here are served. */
  retire(): void {
    this.retired = true;
    for (const connection of this.idle.splice(0)) void connection.close();
  }

  isLeftOut(forMs: number): boolean {
    return this.deadAt !== undefined && this.clock.now() - this.deadAt < forMs;
  }

  /** A dead one gets a single request as its trial, and stays out unless it answers. */
  chosen(): void {
    if (this.deadAt !== undefined) this.deadAt = this.clock.now();
  }

  answered(): void {
    this.failures = 0;
    if (this.deadAt === undefined) return;
    this.deadAt = undefined;
    this.log.warn(`${this.origin} back`, 'The upstream is back', { upstream: this.origin });
  }

  /** It is dead once it has failed `deadAfter` times in a row. */
  failed(deadAfter: number): void {
    if (++this.failures >= deadAfter) this.deadAt = this.clock.now();
  }

  report(error: Error, route: string): void {
    const { origin: upstream, deadAt } = this;
    // The error for a host with several addresses has only a code.
    const cause = error.message || (error as NodeJS.ErrnoException).code;
    this.log.warn(upstream, 'The upstream failed', { upstream, route, error: cause, dead: deadAt !== undefined });
  }
}
