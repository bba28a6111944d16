// The layout of a script call, shared by both ends. All numbers are little-endian, and all fractions are packed
// doubles, because Redis truncates the numbers that a script returns and Lua prints only 14 digits.
//
// Request:  deadline (d), count of terms (H), count of steps (H), then each TERMS, then each STEP with its items.
// Reply:    Redis's time (d), then nothing if the deadline had passed; else for each step or run a marker and its part.

export const HEADER = '<dHH';
/** Algorithm, index of the bans' key, how much longer a counter's key starts than that one, and seven figures. */
export const TERMS = '<BHhddddddd';
/** Follows the terms of a quota. */
export const CALENDAR = '<dddd';
/** Kind, count of items, and one figure whose meaning the kind gives. */
export const STEP = '<BHd';
/** Index of the terms, index of the key, cost, and the time or `SERVER_TIME`. A key's entries are at the next index. */
export const ITEM = '<HHdd';
/** Follows each item of an adjustment: time, cost and mark. */
export const RECEIPT = '<ddd';
/** What is stored per key: time, used, extra and expiresAt. */
export const STATE = '<dddd';
export const STATE_BYTES = 32;
/** Status, inUse, remaining, resetMs, retryAfterMs, delayMs, at and mark. */
export const ANSWER = '<dddddddd';

export const SERVER_TIME = -1;

// The kinds of step.
/**
 * Runs of plain charges, as many as the figure says. The items are the first run's, and each later one has the same
 * on the keys that come next. Then a byte for each run counts its calls.
 */
export const RUN = 0;
/** The figure is the slot. */
export const CHARGE = 1;
export const CHARGE_OR_BAN = 2;
export const CHECK = 3;
export const ADJUST = 4;
export const BLOCK = 5;
export const RESET = 6;
/** Skips the next step if the number in the given key has reached the figure. A key index follows. */
export const ONCE = 7;
/** Notes the instance in ARGV[2] as alive for the figure's milliseconds. A key index follows. */
export const HEARTBEAT = 8;

// The markers of a reply's parts.
/** A byte that counts runs, then each item's STATE before its run, from which the caller works out the answers. */
export const STATES = 's';
/** Each item's ANSWER. */
export const ANSWERS = 'a';
/** One double. */
export const NUMBER = 'n';
export const NOTHING = '-';

/** By their numbers on the wire. */
export const ALGORITHM_CODES = [
  'token-bucket',
  'sliding-log',
  'sliding-counter',
  'fixed-window',
  'leaky-bucket',
  'quota',
  'concurrent',
] as const;
