// Decides what a call reserves on a limit. A call that is large for a limit reserves all that the limit has left, so
// that it is neither refused for good nor let in beside others like it.
import type { UsageCost } from '../../../rules/schema/named-costs.js';
import { isLongLimit, type Limit } from '../../../stores/store.js';
import type { Estimate } from './estimate.js';
import { costOf, NO_USAGE, type Price } from './usage.js';

/** A large call needs this share of a budget for its output. On a rate, unstated output reserves no more than it. */
const MARGIN = 0.1;
/** A large call needs this share of a rate to be free, so two of them never fit at once. */
const LARGE_SHARE = 0.5;
/** Text may have this many times fewer tokens than its estimate. */
const MAX_TEXT_ERROR = 2;
const INPUT_CLASSES = ['input', 'cacheWrite', 'cacheWrite1h'];
const MILLION = 1e6;

/** One call's reservation on one limit. */
export class CallReservation {
  /** The call reserves this much if the limit has it. */
  readonly wanted: number;
  /** The call is refused if the limit has less than this. */
  readonly needed: number;
  private readonly estimate: Estimate;
  private readonly cost: UsageCost;
  private readonly price: Price | undefined;
  private readonly size: number;
  /** A rate makes up for an overrun within moments, but a budget cannot. */
  private readonly isBudget: boolean;

  constructor(estimate: Estimate, cost: UsageCost, price: Price | undefined, limit: Limit) {
    this.estimate = estimate;
    this.cost = cost;
    this.price = price;
    // A quota of 0 is paid for by grants, whose size is not known yet.
    this.size = limit.capacity || Infinity;
    this.isBudget = isLongLimit(limit);
    const { likelyInput, statedOutput, maxOutput } = estimate;
    const most = this.isBudget ? this.highestCost(maxOutput) : this.costOfTokens(likelyInput, maxOutput);
    this.wanted = this.isBudget || statedOutput !== undefined ? most : Math.min(most, this.withMargin(likelyInput));
    this.needed = Math.min(this.wanted, this.isBudget ? this.neededOfBudget() : this.neededOfRate());
  }

  /** Returns how much to reserve if the limit has `room` left. If that is not known, all of the limit is taken to be. */
  amount(room: number = this.size): number {
    return Math.min(this.wanted, Math.max(this.needed, this.roundDown(room)));
  }

  /** Returns the most output that a budget with `room` left can pay for, or `Infinity` if the call need not change. */
  affordableOutput(room: number): number {
    const { textInput, minOutput, statedOutput } = this.estimate;
    const perMillion = this.costOfTokens(0, MILLION);
    const isShort = this.isBudget && room >= this.needed && room < this.wanted;
    if (!isShort || statedOutput === undefined || perMillion === 0) return Infinity;
    // The most that the input could cost is set aside first, unless that would leave the output next to nothing.
    const forOutput = Math.max(room - this.highestCost(0), this.needed - this.costOfTokens(textInput, 0));
    return Math.max(minOutput, Math.floor((forOutput / perMillion) * MILLION));
  }

  private neededOfBudget(): number {
    const { textInput, minOutput } = this.estimate;
    return Math.max(this.withMargin(textInput), this.costOfTokens(textInput, minOutput));
  }

  /** Only a text that is sure to be too long needs more than the whole rate. */
  private neededOfRate(): number {
    const text = this.costOfTokens(this.estimate.textInput, 0);
    if (text > this.size * MAX_TEXT_ERROR) return text;
    return Math.max(this.size * LARGE_SHARE, Math.min(text, this.size));
  }

  private withMargin(input: number): number {
    const base = this.costOfTokens(input, 0);
    return this.roundDown(base + Math.max(0, this.size - base) * MARGIN);
  }

  /** Any of the input may be written to a cache, which costs more than plain input. */
  private highestCost(output: number): number {
    const { cost, price, estimate } = this;
    return Math.max(
      ...INPUT_CLASSES.map((name) => costOf({ ...NO_USAGE, [name]: estimate.maxInput, output }, cost, price)),
    );
  }

  private costOfTokens(input: number, output: number): number {
    return costOf({ ...NO_USAGE, input, output }, this.cost, this.price);
  }

  /** Tokens are whole, and a price has nine decimals. */
  private roundDown(amount: number): number {
    return this.cost === 'price' ? Math.floor(amount * 1e9) / 1e9 : Math.floor(amount);
  }
}
