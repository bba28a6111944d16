// The layout of a script call, shared by both ends. All numbers are little-endian, and all fractions are packed
// doubles, because Redis truncates the numbers that a script returns and Lua prints only 14 digits.
//
// Request:  HEADER, then each PARAMS, then each STEP with its items.
// Reply:    Redis's time (d), then nothing if the deadline had passed. Otherwise the instance's CHECKPOINT as it was
//           found, and then for each step or run a marker and its part.

/**
 * The header holds the code of the algorithm whose specialised copy of the script is to run (or `GENERAL`), the
 * deadline, the batch's serial number (0 to write no checkpoint), the indexes of the checkpoint's key and the reset
 * log's key (0 for none), and the counts of params and of steps.
 */
export const HEADER = '<BddHHHH';
export const GENERAL = 255;
/** The time and the serial number of an instance's last batch. If it is older than it should be, Redis has lost data. */
export const CHECKPOINT = '<dd';
export const CHECKPOINT_BYTES = 16;
/**
 * A limit's params are its algorithm, a byte of flags, the index of its bans' key, how much longer its counters' prefix
 * is than that key, seven numbers, and its count of later bans. The length of each of those follows.
 */
export const PARAMS = '<BBHhdddddddB';
/** These are the values of the flags byte. A counter of unsettled cost is never durable. */
export const DURABLE = 1;
export const COUNTS_UNSETTLED = 2;
/** The calendar comes last in the params of a quota. */
export const CALENDAR = '<dddd';
/** A step holds its kind, its count of items, and one argument whose meaning depends on the kind. */
export const STEP = '<BHd';
/**
 * An item holds the index of its params, the index of its key, its cost, and its time or `SERVER_TIME`. A key's entries
 * are at the next index.
 */
export const ITEM = '<HHdd';
/** A receipt follows each item of an adjustment, before any KNOWN part. It holds the time, cost, mark and resets. */
export const RECEIPT = '<dddd';
/**
 * This part follows each item of a durable limit, except in a block or a reset. It holds a time, and then the STATE
 * that this instance saw last. A counter that is older than that time has lost usage. The time is NaN if nothing was
 * seen, and Infinity to force a comparison.
 */
export const KNOWN = '<ddddd';
export const KNOWN_BYTES = 40;
/** The stored state of a key holds its time, used, extra and expiresAt. */
export const STATE = '<dddd';
export const STATE_BYTES = 32;
/** An answer holds its status, inUse, remaining, resetMs, retryAfterMs, delayMs, at and mark. */
export const ANSWER = '<dddddddd';

export const SERVER_TIME = -1;

// These are the kinds of step.
/**
 * A series of runs of identical charges, whose number is the argument. The items are those of the first run, and each later
 * run has the same items on the next keys. One byte for each run then gives its number of calls, and all the KNOWN
 * parts come last.
 */
export const RUN = 0;
/** The argument is the slot's id. */
export const CHARGE = 1;
export const CHARGE_OR_BAN = 2;
export const CHECK = 3;
export const ADJUST = 4;
/** Each item is followed by the index (H) of the argument that goes into the reset log. */
export const BLOCK = 5;
/** A reset is laid out like a block. The argument is the reset's number within its process. */
export const RESET = 6;
/**
 * Marks the next step as a repayment, which is skipped if the number in the given key has reached the argument. A key
 * index follows.
 */
export const ONCE = 7;
/**
 * Marks the instance in ARGV[2] as alive for as many milliseconds as the argument says. A key index follows, and then
 * the time (d) from which to read the reset log.
 */
export const HEARTBEAT = 8;

// These markers start the parts of a reply.
/**
 * The part holds a byte that counts runs, then each item's STATE before its run, from which the client calculates the
 * answers.
 */
export const STATES = 's';
/** The part holds each item's ANSWER, followed for a durable limit by the new STATE. */
export const ANSWERS = 'a';
/** The part holds the new STATE of each item of a durable limit. */
export const ADJUSTED = 'c';
/** The part holds the counts of instances and of log entries (dd), then each entry's length (d), time (d) and text. */
export const FLEET = 'f';
export const NOTHING = '-';

/** An algorithm's index in this list is its code on the wire. */
export const ALGORITHM_CODES = [
  'token-bucket',
  'sliding-log',
  'sliding-counter',
  'fixed-window',
  'leaky-bucket',
  'quota',
  'concurrent',
] as const;
