import {
  createSecureServer,
  createServer,
  type Http2Server,
  type Http2Session,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from 'node:http2';
import { OptionError, RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { CODES } from '../../signals/grpc-status.js';
import type { ListenerTls } from '../listener-tls.js';
import type { Log } from '../log.js';
import { PortBinding } from '../port-binding.js';
import { fail, finish, receive, send } from './grpc-call.js';
import {
  decodeHealthRequest,
  decodeRequest,
  encodeHealth,
  encodeResponse,
  MAX_REQUEST_BYTES,
  type RateLimitRequest,
  type RateLimitResponse,
} from './protocol.js';

const SERVICE = 'envoy.service.ratelimit.v3.RateLimitService';
/** These name the server as a whole, the service as envoyproxy/ratelimit calls it, and the service itself. */
const HEALTH_NAMES = ['', 'ratelimit', SERVICE];
/** These apply to each connection. Envoy opens another when its streams run out. The memory is in megabytes. */
const SESSION_LIMITS = { settings: { maxConcurrentStreams: 4096 }, maxSessionMemory: 256 };

export type Decide = (request: RateLimitRequest) => Eventually<RateLimitResponse>;
type Method = (stream: ServerHttp2Stream, message: Buffer) => Eventually<void>;

/** Serves the rate limit service and the health service over gRPC. */
export class GrpcService {
  readonly listener: PortBinding;
  private readonly decide: Decide;
  private readonly log: Log;
  private readonly sessions = new Set<Http2Session>();
  private readonly watchers = new Set<ServerHttp2Stream>();
  private readonly methods = new Map<string | undefined, Method>([
    [`/${SERVICE}/ShouldRateLimit`, (stream, message) => this.shouldRateLimit(stream, message)],
    ['/grpc.health.v1.Health/Check', (stream, message) => this.check(stream, message)],
    ['/grpc.health.v1.Health/Watch', (stream, message) => this.watch(stream, message)],
  ]);

  constructor(decide: Decide, tls: ListenerTls, log: Log) {
    this.decide = decide;
    this.log = log;
    const server: Http2Server = tls.createServer(
      () => createServer(SESSION_LIMITS),
      (options) => createSecureServer({ ...SESSION_LIMITS, ...options }),
    );
    server.on('stream', (stream, headers) => this.accept(stream, headers));
    server.on('session', (session) => {
      this.sessions.add(session.once('close', () => this.sessions.delete(session)));
    });
    tls.onNewClientCa(() => this.closeSessions());
    this.listener = new PortBinding(Object.assign(server, { closeIdleConnections: () => this.closeSessions() }));
  }

  private accept(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    // A client that resets its call wants no answer.
    stream.on('error', ignore);
    const method = this.methods.get(headers[':path']);
    if (!headers['content-type']?.startsWith('application/grpc'))
      stream.respond({ ':status': 415 }, { endStream: true });
    else if (method === undefined) fail(stream, CODES.UNIMPLEMENTED, 'There is no such method.');
    else receive(stream, MAX_REQUEST_BYTES, (message) => this.run(method, stream, message));
  }

  private run(method: Method, stream: ServerHttp2Stream, message: Buffer): void {
    try {
      const done = method(stream, message);
      if (done instanceof Promise) done.catch((error) => this.failWith(stream, error));
    } catch (error) {
      this.failWith(stream, error);
    }
  }

  private shouldRateLimit(stream: ServerHttp2Stream, message: Buffer): Eventually<void> {
    return andThen(this.decide(decodeRequest(message)), (response) => finish(stream, encodeResponse(response)));
  }

  private check(stream: ServerHttp2Stream, message: Buffer): void {
    if (HEALTH_NAMES.includes(decodeHealthRequest(message))) finish(stream, encodeHealth('SERVING'));
    else fail(stream, CODES.NOT_FOUND, 'There is no such service.');
  }

  private watch(stream: ServerHttp2Stream, message: Buffer): void {
    send(stream, encodeHealth(HEALTH_NAMES.includes(decodeHealthRequest(message)) ? 'SERVING' : 'SERVICE_UNKNOWN'));
    this.watchers.add(stream.once('close', () => this.watchers.delete(stream)));
  }

  /** Tells clients to connect again, here or elsewhere. Each connection closes when its calls have ended. */
  private closeSessions(): void {
    for (const watcher of this.watchers) finish(watcher, encodeHealth('NOT_SERVING'));
    this.watchers.clear();
    for (const session of this.sessions) session.close();
  }

  private failWith(stream: ServerHttp2Stream, error: unknown): void {
    if (error instanceof OptionError) fail(stream, CODES.INVALID_ARGUMENT, error.message);
    else if (error instanceof RejectedError) fail(stream, CODES.UNAVAILABLE, 'The rate limit cannot be checked.');
    else {
      this.log.warn('internal', 'A call from Envoy failed', { err: error });
      fail(stream, CODES.INTERNAL, 'The call could not be handled.');
    }
  }
}

function ignore(): void {}
