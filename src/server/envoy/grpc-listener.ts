import { promisify } from 'node:util';
import {
  type handleServerStreamingCall,
  type handleUnaryCall,
  Server,
  ServerCredentials,
  type ServerWritableStream,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { OptionError, RejectedError } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import type { ListenAddress } from '../../base/listen.js';
import type { Log } from '../log.js';
import {
  healthCheck,
  healthWatch,
  MAX_REQUEST_BYTES,
  RATE_LIMIT_SERVICE,
  type RateLimitRequest,
  type RateLimitResponse,
  shouldRateLimit,
} from './protocol.js';

const SERVING = { status: 1 };
const NOT_SERVING = { status: 2 };
const SERVICE_UNKNOWN = { status: 3 };
/** The server as a whole, the name that the original answers to, and the service's own. */
const HEALTH_NAMES = ['', 'ratelimit', RATE_LIMIT_SERVICE];
const DRAIN_MS = 5000;

type HealthRequest = { service: string };
type Health = typeof SERVING;

export type Decide = (request: RateLimitRequest) => Eventually<RateLimitResponse>;

/** The rate limit service and the health service, over gRPC. */
export class GrpcListener {
  private readonly server = new Server({
    'grpc.enable_channelz': 0,
    'grpc.max_receive_message_length': MAX_REQUEST_BYTES,
  });
  private readonly watchers = new Set<ServerWritableStream<HealthRequest, Health>>();
  private readonly decide: Decide;
  private readonly log: Log;

  constructor(decide: Decide, log: Log) {
    this.decide = decide;
    this.log = log;
    this.server.addService(
      { shouldRateLimit, healthCheck, healthWatch },
      { shouldRateLimit: this.answer, healthCheck: this.check, healthWatch: this.watch },
    );
  }

  /** Resolves to the URL that it listens on. */
  async listen({ host, port }: ListenAddress): Promise<string> {
    const name = host.includes(':') ? `[${host}]` : host;
    const bind = promisify(this.server.bindAsync.bind(this.server));
    return `grpc://${name}:${await bind(`${name}:${port}`, ServerCredentials.createInsecure())}`;
  }

  /** Stops accepting, lets calls in flight end, and cuts off those that take too long. */
  async drain(): Promise<void> {
    for (const watcher of this.watchers) {
      watcher.write(NOT_SERVING);
      watcher.end();
    }
    await new Promise((resolve) => {
      const cutOff = setTimeout(resolve, DRAIN_MS);
      this.server.tryShutdown(() => resolve(clearTimeout(cutOff)));
    });
    this.server.forceShutdown();
  }

  private readonly answer: handleUnaryCall<RateLimitRequest, RateLimitResponse> = (call, reply) => {
    try {
      const response = this.decide(call.request);
      if (!(response instanceof Promise)) return reply(null, response);
      response.then(
        (settled) => reply(null, settled),
        (error) => reply(this.statusFor(error)),
      );
    } catch (error) {
      reply(this.statusFor(error));
    }
  };

  private readonly check: handleUnaryCall<HealthRequest, Health> = ({ request }, reply) => {
    if (HEALTH_NAMES.includes(request.service)) reply(null, SERVING);
    else reply({ code: status.NOT_FOUND, details: 'There is no such service.' });
  };

  private readonly watch: handleServerStreamingCall<HealthRequest, Health> = (call) => {
    this.watchers.add(call);
    call.on('cancelled', () => this.watchers.delete(call));
    call.write(HEALTH_NAMES.includes(call.request.service) ? SERVING : SERVICE_UNKNOWN);
  };

  private statusFor(error: unknown): Partial<StatusObject> {
    if (error instanceof OptionError) return { code: status.INVALID_ARGUMENT, details: error.message };
    if (error instanceof RejectedError)
      return { code: status.UNAVAILABLE, details: 'The rate limit cannot be checked.' };
    this.log.warn('internal', 'A call from Envoy failed', { err: error });
    return { code: status.INTERNAL, details: 'The call could not be handled.' };
  }
}
