import { OVER } from '../../algorithms/counter.js';
import { Emitter } from '../../base/events.js';
import { inBackground } from '../../base/eventually.js';
import { allFit, createOperation, type Item, type StoreAnswer } from '../../stores/store.js';
import type { NamedLimit } from '../limit.js';
import type { CurrentPeriod } from './current-period.js';
import type { OperationSender } from './events.js';
import { type Span, warnedScope } from './scopes.js';
import { sideLimit } from './side-limits.js';

/** A key has used a share of its allowance that the quota's `warnAt` names. */
export interface ThresholdReached extends Span {
  readonly limit: NamedLimit;
  readonly key: string;
  /** The share, such as 0.8. */
  readonly threshold: number;
  readonly used: number;
  readonly allowance: number;
  readonly time: number;
}

/** Reports each threshold once per key and period. Of all the instances that see it passed, the store picks one. */
export class Thresholds extends Emitter<{ reached: ThresholdReached }> {
  /** Gives counters to charge together with the claim to a threshold, so that either both are stored or neither. */
  alongside: ((reached: ThresholdReached) => Item[]) | undefined = undefined;
  private readonly sender: OperationSender;

  constructor(sender: OperationSender) {
    super('reached');
    this.sender = sender;
  }

  /** Looks at a quota's answer. A promise, which never rejects, is for claims that are under way. */
  watch(limit: NamedLimit, period: CurrentPeriod, answer: StoreAnswer): Promise<unknown> | undefined {
    const { warnAt } = limit.settings;
    // In an outage the answer is about this instance's share. The first answer after it will tell.
    if (warnAt.length === 0 || answer.degraded || !this.hasListeners) return undefined;
    const { key, inUse: used, at: time } = answer;
    const allowance = limit.settings.limit + (answer.granted ?? 0);
    // A key that is refused has used up its allowance, even if a few units are left that no call fits in.
    const counted = answer.status === OVER ? Math.max(used, allowance) : used;
    const passed = warnAt.findLastIndex((threshold) => counted >= threshold * allowance - limit.slack) + 1;
    if (passed === 0 || counted === 0 || !period.includes(time)) return undefined;
    const state = period.stateOf(key);
    const { warned } = state;
    if (passed <= warned) return undefined;
    state.warned = passed;
    const claims = warnAt.slice(warned, passed).map(async (threshold) => {
      const isDecided = await this.claim({ ...period.span, limit, key, threshold, used, allowance, time });
      if (!isDecided) state.warned = Math.min(state.warned, warned);
    });
    return Promise.all(claims);
  }

  /** Resolves to whether the store was reached. */
  private async claim(reached: ThresholdReached): Promise<boolean> {
    const { limit, key, to, threshold } = reached;
    const marker = sideLimit(limit, warnedScope(limit.scope, to, threshold), { until: to, capacity: 1, isExact: true });
    const items = [{ limit: marker, key, cost: 1 }, ...(this.alongside?.(reached) ?? [])];
    const answers = (await inBackground(() => this.sender.send(createOperation('charge', items)))) as
      | StoreAnswer[]
      | undefined;
    if (answers === undefined || answers.some(({ degraded }) => degraded)) return false;
    if (allFit(answers)) this.emit('reached', reached);
    return true;
  }
}
