// This is all that the rest of the gateway knows of a provider's API.
import type { UsageCost } from '../../../rules/schema/named-costs.js';
import type { HttpRefusal } from '../../../signals/refusal.js';
import type { TokenUsage } from './usage.js';

export type JsonObject = Readonly<Record<string, unknown>>;

/** A POST whose response reports its usage. */
export interface MeteredEndpoint {
  /** A request states its most output in one of these fields. An endpoint that writes nothing has none. */
  readonly maxOutputFields: readonly string[];
  /** In a stream, the fields with these names hold the output, each piece of it once. */
  readonly textFields: ReadonlySet<string>;
  /** Whether a stream reports its usage only if the request asks for that. */
  readonly needsUsageOption: boolean;
}

/** What is left of one of a caller's limits. */
export interface Headroom {
  readonly limit: number;
  readonly remaining: number;
  readonly resetMs: number;
}

export type LimitKind = Exclude<UsageCost, 'price'> | 'requests';

export interface Provider {
  /** These are found by the last two segments of a path, or by its last. A `free` POST costs nothing. */
  readonly endpoints: ReadonlyMap<string, MeteredEndpoint | 'free'>;
  /** This is the name that the provider's headers give to each kind of limit. */
  readonly limitNames: Readonly<Record<LimitKind, string>>;
  /** Reads the `usage` object of a response. */
  readUsage(usage: JsonObject): TokenUsage;
  /** Says whether an error with this code and message means that the account cannot pay for any call. */
  isOutOfCredit(code: unknown, message: string): boolean;
  limitHeaders(name: string, headroom: Headroom, now: number): string[];
  /** `kind` is that of the limit that has refused, if one has. `isSpent` says that it has no room for a long time. */
  errorBody(refusal: HttpRefusal, kind: LimitKind | undefined, isSpent: boolean): object;
}

/** Returns 0 for anything that is not a count, such as the `null` that providers send for none. */
export function countIn(object: unknown, field: string): number {
  const value = (object as JsonObject | null | undefined)?.[field];
  return Number.isSafeInteger(value) && (value as number) > 0 ? (value as number) : 0;
}
