// This file holds what every HTTP adapter does, on any runtime.

import { TIMERS_END_WITH_REQUEST } from '../base/clock.js';
import type { Eventually } from '../base/eventually.js';
import { isRecord, readOptionalFunction } from '../base/options.js';
import type { RateLimitOptions } from '../rules/options.js';
import type { RequestView } from '../rules/request/view.js';
import { type BriefVerdict, UNCOUNTED } from '../rules/respond/verdict.js';
import type { RuleSet } from '../rules/rule-set.js';
import { errorResponse, type HttpRefusal } from '../signals/refusal.js';
import type { AdapterOptions, Refusal, WaitUntil } from './options.js';
import { createRuleSet } from './setup.js';

/** Nobody receives this answer. It ends the request for the framework, with the status that nginx logs for the case. */
const CLIENT_LEFT: BriefVerdict = { ...UNCOUNTED, refusal: errorResponse(499, 'client_left', 'The client has left.') };

export interface IncomingRequest<Native = unknown> extends RequestView<Native> {
  /** Returns the runtime's own `waitUntil`, if it passes one with each request. */
  findWaitUntil?(): WaitUntil | undefined;
}

/** Holds the rules that an adapter mounts, with the adapter's own options. */
export class Middleware<Refuse> {
  readonly rules: RuleSet;
  private readonly refuse: Refuse | undefined;
  private readonly waitUntil: WaitUntil | undefined;

  constructor(options: object) {
    const { refuse, waitUntil, ...rest } = (options ?? {}) as AdapterOptions<Refuse>;
    this.rules = createRuleSet((isRecord(options) ? rest : options) as RateLimitOptions<unknown>);
    this.refuse = readOptionalFunction('refuse', refuse);
    this.waitUntil = readOptionalFunction('waitUntil', waitUntil);
  }

  /** Throws or rejects, with nothing charged, if a user's function does. */
  judge(request: IncomingRequest): Eventually<BriefVerdict> {
    // A connection that was reset has no address any more, and must not get past a rule because of that.
    if (request.peer === undefined && request.gone) return CLIENT_LEFT;
    let verdict: Eventually<BriefVerdict>;
    try {
      verdict = this.rules.pipeline.judge(request);
    } catch (error) {
      return recover(error, request);
    }
    return verdict instanceof Promise ? this.awaitVerdict(verdict, request) : this.keepAlive(verdict, request);
  }

  private awaitVerdict(verdict: Promise<BriefVerdict>, request: IncomingRequest): Promise<BriefVerdict> {
    const judged = verdict.then(
      (settled) => this.keepAlive(settled, request),
      (error) => recover(error, request),
    );
    // If Cloudflare cancelled a request in a gate's queue, nothing would give back the permit that it is then handed.
    if (TIMERS_END_WITH_REQUEST) request.findWaitUntil?.()?.(judged.catch(() => {}));
    return judged;
  }

  /** Returns the user's `refuse` function, unless the client has left. */
  customRefusal(verdict: BriefVerdict): Refuse | undefined {
    return verdict === CLIENT_LEFT || verdict.refusal?.status === 200 ? undefined : this.refuse;
  }

  /** With a `waitUntil`, the runtime waits for what `finish` starts, and the response need not. */
  private keepAlive(verdict: BriefVerdict, request: IncomingRequest): BriefVerdict {
    const { settlement } = verdict;
    if (!settlement.awaitsResponse) return verdict;
    try {
      // `waitUntil` is called now, since a platform may accept no more work once the response has ended.
      (this.waitUntil ?? request.findWaitUntil?.())?.(settlement.detach());
    } catch (error) {
      void settlement.finish(500);
      throw error;
    }
    return verdict;
  }
}

function recover(error: unknown, request: IncomingRequest): BriefVerdict {
  if (request.gone && (error as Error | undefined)?.name === 'AbortError') return CLIENT_LEFT;
  throw asTruthyError(error);
}

/** To a framework, a falsy error would mean "go on". */
export function asTruthyError(error: unknown): unknown {
  return error || new Error('A rateLimit function threw');
}

export function describeRefusal({ refusal }: BriefVerdict): Refusal {
  const { status, error, message, retryAfterMs } = refusal as HttpRefusal;
  return { status, error: error as Refusal['error'], message, retryAfterMs };
}
