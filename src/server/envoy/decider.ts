import { invalid, RejectedError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { isRecord } from '../../base/options.js';
import { combine, type Decision, decisionOf, findDeciding } from '../../limiter/decision.js';
import type { EnvoyConfig } from '../../policy/envoy/section.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { type HeaderStyle, listHeaders, readHeaderStyles, wholeSeconds } from '../../signals/response-headers.js';
import type { Limit } from '../../stores/store.js';
import type { Log } from '../log.js';
import { chargeDescriptors, createCharge, type DescriptorCharge, decidingCharges, fits } from './charges.js';
import { type DescriptorMatch, DescriptorTree } from './descriptor-tree.js';
import {
  type DescriptorStatus,
  type Entry,
  MAX_UINT32,
  OK,
  OVER_LIMIT,
  type RateLimitRequest,
  type RateLimitResponse,
  type RequestDescriptor,
} from './protocol.js';

const MAX_DESCRIPTORS = 256;
const NO_LIMIT: DescriptorStatus = {
  code: OK,
  currentLimit: undefined,
  limitRemaining: 0,
  durationUntilReset: undefined,
};
const UNLIMITED: DescriptorStatus = { ...NO_LIMIT, limitRemaining: MAX_UINT32 };

/** A descriptor resolves to a charge on a counter, or to a status that needs none. */
type DescriptorResult = DescriptorCharge | DescriptorStatus;

/** Answers Envoy under one loaded policy, over gRPC or JSON. */
export class Decider {
  private readonly tree: DescriptorTree;
  private readonly rules: RuleSet;
  private readonly log: Log;
  private readonly dryRun: boolean;
  private readonly styles: readonly HeaderStyle[];

  constructor(config: EnvoyConfig, rules: RuleSet, log: Log) {
    if (config.loaded === undefined) throw new Error('The files of envoy.config have not been read');
    this.tree = new DescriptorTree(config.loaded.domains, config.onStoreFailure, rules.engine);
    this.rules = rules;
    this.log = log;
    this.dryRun = config.dryRun ?? false;
    this.styles = readHeaderStyles('envoy.headers', config.headers ?? []);
  }

  /** Throws an `OptionError` for a malformed request, and a `RejectedError` if the store is unreachable. */
  decide(request: RateLimitRequest): Eventually<RateLimitResponse> {
    const parts = this.resolveDescriptors(request);
    const charges = parts.filter(isCharge);
    return andThen(chargeDescriptors(this.rules.engine, charges), () => this.respond(parts, charges));
  }

  private resolveDescriptors({ domain, descriptors, hitsAddend }: RateLimitRequest): DescriptorResult[] {
    if (domain === '') throw invalid('domain', domain, 'name the domain of one of the files');
    if (descriptors.length === 0 || descriptors.length > MAX_DESCRIPTORS)
      throw invalid('The number of descriptors', descriptors.length, `send from 1 to ${MAX_DESCRIPTORS}`);
    if (!this.tree.has(domain)) {
      const message = 'Envoy asked about a domain that no file has, so nothing was limited';
      this.log.warn('envoy domain', message, { domain: domain.slice(0, 100) });
    }
    const matches = descriptors.map((descriptor) => this.tree.find(domain, descriptor));
    return matches.map((found, index) => {
      if (found === undefined) return NO_LIMIT;
      const { counters, name } = found.rule;
      if (counters === undefined) return UNLIMITED;
      if (name !== undefined && matches.some((other) => other?.rule.replaces.includes(name))) return NO_LIMIT;
      return chargeOf(found, counters.limit, descriptors[index] as RequestDescriptor, hitsAddend);
    });
  }

  private respond(parts: readonly DescriptorResult[], charges: readonly DescriptorCharge[]): RateLimitResponse {
    const result = decisionFrom(decidingCharges(charges));
    const allowed = result === undefined || result.decision.allowed;
    this.emitEvents(charges, allowed, result);
    const passes = allowed || this.dryRun;
    if (!passes && result.decision.reason === 'store-unavailable')
      throw new RejectedError('store-unavailable', result.decision.retryAfterMs);
    return {
      overallCode: passes ? OK : OVER_LIMIT,
      statuses: parts.map((part) => (isCharge(part) ? statusOf(part) : part)),
      responseHeadersToAdd: result === undefined || this.dryRun ? [] : this.headersFor(result),
      dynamicMetadata: metadataOf(charges),
    };
  }

  private headersFor({ decision, charge }: RequestDecision): Entry[] {
    if (decision.allowed && this.styles.length === 0) return [];
    const { rate, per } = charge.item.limit;
    const list = listHeaders(decision, this.styles, { limit: rate, per }, this.rules.engine.clock.wallNow());
    return list.flatMap((key, index) => (index % 2 === 0 ? [{ key, value: list[index + 1] as string }] : []));
  }

  /** Emits, as rules do, one decision for what is enforced, one for each shadow limit, and an event for each rule. */
  private emitEvents(
    charges: readonly DescriptorCharge[],
    allowed: boolean,
    result: RequestDecision | undefined,
  ): void {
    const { events, outcomes } = this.rules.reporter;
    const emitDecision = ({ rule, item }: DescriptorCharge, decision: Decision, dryRun: boolean): void =>
      events.emit('decision', { ...decision, rule: rule.label, key: item.key, dryRun });
    if (events.hasListeners && result !== undefined) emitDecision(result.charge, result.decision, this.dryRun);
    if (outcomes.hasListeners) outcomes.emit('request', allowed || this.dryRun ? 'allowed' : 'refused');
    if (outcomes.hasListeners && result !== undefined && !allowed && !this.dryRun) {
      const { rule, item } = result.charge;
      outcomes.emit('refusal', { status: 429, reason: result.decision.reason, key: item.key, rule: rule.label });
    }
    for (const charge of charges) {
      const isShadow = charge.rule.mode === 'shadow';
      if (!(outcomes.hasListeners || isShadow) || (!allowed && (isShadow || fits(charge)))) continue;
      const decision = decisionOf(charge.item.limit, charge.answer, charge.answer.degraded);
      if (isShadow) emitDecision(charge, decision, true);
      const outcome = decision.allowed ? 'allowed' : allowed || this.dryRun ? 'would-refuse' : 'refused';
      const { reason, degraded } = decision;
      outcomes.emit('rule', { rule: charge.rule.label, key: charge.item.key, outcome, reason, degraded });
    }
  }
}

/** This is the request's decision, with the charge that it describes. */
interface RequestDecision {
  readonly decision: Decision;
  readonly charge: DescriptorCharge;
}

function decisionFrom(charges: readonly DescriptorCharge[]): RequestDecision | undefined {
  if (charges.length === 0) return undefined;
  const items = charges.map(({ item }) => item);
  const answers = charges.map(({ answer }) => answer);
  const deciding = findDeciding(items, answers);
  return { decision: combine(items, answers, deciding), charge: charges[deciding] as DescriptorCharge };
}

function isCharge(part: DescriptorResult): part is DescriptorCharge {
  return 'item' in part;
}

function chargeOf(
  { rule, key }: DescriptorMatch,
  limit: Limit,
  descriptor: RequestDescriptor,
  shared: number,
): DescriptorCharge {
  const { hitsAddend, isNegativeHits } = descriptor;
  // A refund cannot be made without the receipt of its charge, but at least it must not be charged.
  const own = isNegativeHits ? 0 : hitsAddend ? Math.min(Number(hitsAddend.value), Number.MAX_SAFE_INTEGER) : undefined;
  const kind = own === undefined ? 'call' : own === 0 ? 'probe' : 'report';
  // A probe checks whether a cost of 1 would fit.
  return createCharge(rule, { limit, key, cost: (own ?? shared) || 1 }, kind);
}

function statusOf(charge: DescriptorCharge): DescriptorStatus {
  const { rule, item, answer } = charge;
  const { algorithm, per } = item.limit;
  const wait = fits(charge) || answer.retryAfterMs === Infinity ? answer.resetMs : answer.retryAfterMs;
  return {
    code: fits(charge) || rule.mode === 'shadow' ? OK : OVER_LIMIT,
    currentLimit: rule.counters?.allowance,
    limitRemaining: Math.min(answer.remaining, MAX_UINT32),
    // A window ends whether or not anything is in it.
    durationUntilReset: { seconds: wholeSeconds(algorithm === 'fixed-window' ? per - (answer.at % per) : wait) },
  };
}

/** Returns the metadata of the limits with room, from which Envoy can choose where to send the request. */
function metadataOf(charges: readonly DescriptorCharge[]): RateLimitResponse['dynamicMetadata'] {
  let metadata: unknown;
  for (const charge of charges) {
    if (fits(charge) || charge.rule.mode === 'shadow') metadata = merged(metadata, charge.rule.metadata);
  }
  return metadata === undefined ? undefined : { metadata };
}

/** Merges two values deeply. Where they conflict, the first wins. */
function merged(first: unknown, second: unknown): unknown {
  if (!isRecord(first) || !isRecord(second)) return first === undefined ? second : first;
  const both = Object.keys(first).filter((name) => Object.hasOwn(second, name));
  return { ...second, ...first, ...Object.fromEntries(both.map((name) => [name, merged(first[name], second[name])])) };
}
