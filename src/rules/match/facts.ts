import type { Identity } from '../identify/identity.js';
import type { RequestContext } from '../request/context.js';
import type { Segments } from '../request/path.js';

/** The routes' names are in order. A final `undefined` means that under some reading no route matches. */
export type RouteNames = readonly (string | undefined)[];

/** This is all that a condition can ask about a request. */
export interface RequestFacts<Native = unknown> {
  readonly context: RequestContext<Native>;
  readonly identity: Identity;
  /** Each of these routes is the first to match under some reading. A route with no name has an empty one. */
  readonly routes: RouteNames;
  /** A route rewrites these paths to the same upstream path as the request's own. */
  readonly aliases: readonly Segments[];
}

/** A condition by which an index can find a matcher. It holds only if one of the request's values fits a pattern. */
export interface IndexKey {
  /** Conditions with the same attribute read the same values. */
  readonly attribute: string;
  readonly patterns: readonly string[];
  /** Returns `undefined` if the request may have any value. */
  readonly read: (facts: RequestFacts) => readonly (string | undefined)[] | undefined;
}

/** Returns every path that a restriction must cover, or `undefined` if the request might be taken for any path. */
export function possiblePaths({ context, aliases }: RequestFacts): readonly Segments[] | undefined {
  const readings = context.path?.loose;
  return readings === undefined || aliases.length === 0 ? readings : [...readings, ...aliases];
}
