import { isRecord } from '../../../base/options.js';
import type { CostEstimator } from '../../../rules/request/view.js';
import type { UsageCost } from '../../../rules/schema/named-costs.js';
import type { HttpRefusal } from '../../../signals/refusal.js';
import type { Limit } from '../../../stores/store.js';
import { DEFAULT_MAX_OUTPUT, type Estimate, estimateCall } from './estimate.js';
import type { JsonObject, MeteredEndpoint, Provider } from './provider.js';
import { noPriceFor, UNBOUNDED_BACKGROUND, UNMETERED } from './refusals.js';
import { CallReservation } from './reservation.js';
import { costOf, NO_USAGE, type Price, type PriceList, type TokenUsage } from './usage.js';
import { UsageScanner } from './usage-scanner.js';

/** A stream goes on costing money while it is read, so it is read without its client for no longer than this. */
const MAX_ABANDONED_STREAM_MS = 60_000;
/** Input that a request only refers to is taken to have this many tokens, if the provider never reports it. */
const REFERRED_INPUT = 32_000;

/** This says how much is `left` of a limit that a call is large for. */
export interface Room {
  readonly limit: Limit;
  readonly cost: UsageCost;
  readonly left: number;
  /** It is false for the limit of a dry run, which must not change the call. */
  readonly isEnforced: boolean;
}

/** One request on an LLM route, as limits on tokens and price see it. */
export interface LlmCall extends CostEstimator {
  /** It is missing unless the call is metered. */
  readonly model?: string;
  /** Returns what the call has cost, once its exchange is over. */
  finalCost(cost: UsageCost): number;
}

/** A call to an endpoint that may cost money, and whose usage cannot be read. */
export const UNMETERED_CALL: LlmCall = {
  reserve: (cost) => (cost === 'price' ? UNMETERED : undefined),
  finalCost: () => 0,
};

/** A call whose response reports its usage. */
export class MeteredCall implements LlmCall {
  readonly scanner: UsageScanner;
  /** Whether the gateway has to ask for the usage, because the request is for a stream and does not. */
  readonly asksForUsage: boolean;
  /** A call has `no-answer` until its response begins. The provider bills nothing for one that it has `refused`. */
  response: 'no-answer' | 'refused' | 'document' | 'stream' = 'no-answer';
  /** This is the most output of each answer, if the gateway has lowered what the request states. */
  loweredOutput: number | undefined = undefined;
  readonly model: string;
  readonly endpoint: MeteredEndpoint;
  private readonly provider: Provider;
  private readonly price: Price | undefined;
  private estimate: Estimate;
  private rooms: readonly Room[] = [];
  private readonly isStream: boolean;
  /** A background call goes on after its response has ended, or its client has left. */
  private readonly isBackground: boolean;

  constructor(request: JsonObject, endpoint: MeteredEndpoint, provider: Provider, prices: PriceList) {
    const options = request.stream_options ?? {};
    this.endpoint = endpoint;
    this.provider = provider;
    this.model = typeof request.model === 'string' ? request.model : '';
    this.price = prices.find(this.model);
    this.estimate = estimateCall(request, endpoint);
    this.isStream = request.stream === true;
    this.isBackground = Boolean(request.background);
    this.asksForUsage = this.isStream && endpoint.needsUsageOption && isRecord(options) && !options.include_usage;
    this.scanner = new UsageScanner(endpoint.textFields);
  }

  reserve(cost: UsageCost, limit: Limit): number | HttpRefusal {
    const refusal = cost === 'price' ? this.whyUnpriced() : undefined;
    const room = this.rooms.find((one) => one.limit.id === limit.id);
    return refusal ?? this.reservationOn(cost, limit).amount(room?.left);
  }

  reservationOn(cost: UsageCost, limit: Limit): CallReservation {
    return new CallReservation(this.estimate, cost, this.price, limit);
  }

  /** Takes note of what its limits have left, and lowers the stated output to what its budgets can pay for. */
  fitInto(rooms: readonly Room[]): void {
    this.rooms = rooms;
    const { answers, maxOutput } = this.estimate;
    let output = maxOutput;
    for (const { cost, limit, left, isEnforced } of rooms) {
      if (isEnforced) output = Math.min(output, this.reservationOn(cost, limit).affordableOutput(left));
    }
    if (output === maxOutput) return;
    this.loweredOutput = Math.floor(output / answers);
    output = this.loweredOutput * answers;
    this.estimate = { ...this.estimate, statedOutput: output, maxOutput: output };
  }

  finalCost(cost: UsageCost): number {
    return costOf(this.usage(), cost, this.price);
  }

  /**
   * Says how long the response is worth reading after its client has left. A provider finishes and bills a call that is
   * not streamed. It stops a stream, whose cost can then be estimated, unless the size of its input is unknown or
   * only the usage is still to come.
   */
  get abandonedReadMs(): number {
    if (this.response === 'refused' || this.scanner.usage !== undefined) return 0;
    if (!this.isStream) return Infinity;
    const { refersToInput, holdsDocument } = this.estimate;
    return refersToInput || holdsDocument || this.scanner.hasFinishReason ? MAX_ABANDONED_STREAM_MS : 0;
  }

  private whyUnpriced(): HttpRefusal | undefined {
    const { price, estimate } = this;
    if (price === undefined || (price.output === undefined && estimate.maxOutput > 0)) return noPriceFor(this.model);
    return this.isBackground && estimate.statedOutput === undefined ? UNBOUNDED_BACKGROUND : undefined;
  }

  /** Returns what the provider has reported, and an estimate for whatever it has not. */
  private usage(): TokenUsage {
    const { scanner } = this;
    if (this.response === 'refused') return NO_USAGE;
    const reported = scanner.usage && this.provider.readUsage(scanner.usage);
    if (reported !== undefined && costOf(reported, 'tokens', undefined) > 0) {
      return scanner.hasFinalUsage ? reported : { ...reported, output: Math.max(reported.output, scanner.outputSeen) };
    }
    if (scanner.hasError && scanner.outputSeen === 0) return NO_USAGE;
    const { likelyInput, refersToInput } = this.estimate;
    return { ...NO_USAGE, input: likelyInput + (refersToInput ? REFERRED_INPUT : 0), output: this.estimateOutput() };
  }

  /** A provider stops a stream when its client leaves, but it finishes any other answer. */
  private estimateOutput(): number {
    const { maxOutput, statedOutput = Infinity } = this.estimate;
    if (this.isBackground) return maxOutput;
    const isSeen = this.response === 'stream' || (this.response === 'no-answer' && this.isStream);
    return Math.min(statedOutput, isSeen ? Math.max(1, this.scanner.outputSeen) : DEFAULT_MAX_OUTPUT);
  }
}
