import type { Clock } from '../../../base/clock.js';
import type { RouteSettings } from '../../../policy/gateway-settings.js';
import type { Log } from '../../log.js';
import { lookupOf, type ServerAddresses } from './addresses.js';
import { EndpointHealth } from './health.js';
import { HealthLog } from './health-log.js';
import { Http1Pool } from './http1-pool.js';
import { Http2Pool } from './http2-pool.js';
import type { CallListener, ConnectionPool, UpstreamCall, UpstreamRequest } from './transport.js';

/** One server of an upstream, with the connections to it and its health. */
export class Endpoint {
  readonly origin: string;
  /** It is missing if the origin is itself an address. */
  readonly address: string | undefined;
  readonly health: EndpointHealth;
  private readonly http1: ConnectionPool;
  private readonly http2: ConnectionPool | undefined;
  private readonly log: Log;

  constructor(origin: string, addresses: ServerAddresses | undefined, settings: RouteSettings, clock: Clock, log: Log) {
    const lookup = addresses && lookupOf(addresses);
    this.origin = origin;
    this.address = addresses && describeAddresses(addresses);
    const names = { upstream: origin, address: this.address };
    this.health = new EndpointHealth(clock, new HealthLog(clock, (message) => log.warn(undefined, message, names)));
    this.http1 = new Http1Pool(origin, lookup, settings, clock);
    this.http2 = settings.protocol === 'http2' ? new Http2Pool(origin, lookup, settings) : undefined;
    this.log = log;
  }

  /** A WebSocket is always opened over HTTP/1.1. */
  send(request: UpstreamRequest, listener: CallListener): UpstreamCall {
    return (this.http2 === undefined || request.opensWebSocket ? this.http1 : this.http2).send(request, listener);
  }

  retire(): void {
    this.http1.retire();
    this.http2?.retire();
  }

  reportFailure(error: Error, route: string, hint: string | undefined): void {
    const { origin: upstream, address } = this;
    const fields = { upstream, address, route, error: causeOf(error), dead: this.health.isDead, hint };
    // The topics of a log are never dropped, so they must not include addresses, which come and go.
    this.log.warn(`${upstream} failed`, 'The upstream failed', fields);
  }
}

export function describeAddresses(addresses: ServerAddresses): string {
  return addresses.map(({ address }) => address).join(' or ');
}

/** The error for a server with two addresses has only a code. */
export function causeOf(error: NodeJS.ErrnoException): string {
  return error.message || `${error.code}`;
}
