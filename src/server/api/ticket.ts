import { randomUUID } from 'node:crypto';
import { OptionError } from '../../base/errors.js';
import { boolean, exactText, list, mapping, wholeNumber } from '../../rules/schema/fields.js';
import { limits } from '../../rules/schema/limit.js';
import { type Infer, ofType } from '../../rules/schema/schema.js';

const amount = ofType<number>(Number.isFinite, ' is not a number');

/** An entry is one limit's charge: its rule, name and id, the key as it is stored, and the store's receipt. */
const entry = mapping({
  rule: exactText,
  name: exactText,
  id: exactText,
  key: exactText,
  cost: amount,
  at: amount,
  mark: amount,
  degraded: boolean,
  /** This is when its cost was counted as unsettled, if it was. */
  unsettledAt: amount.optional(),
});

/** This bounds `doublings`, and so the number of tables that made-up tickets can open in a store. */
export const MAX_DOUBLINGS = 16;

const ticket = mapping({
  /** The ticket's lifetime is an hour, doubled this many times. */
  doublings: wholeNumber(0, MAX_DOUBLINGS),
  rules: list(exactText),
  tier: exactText.optional(),
  caller: exactText.optional(),
  /**
   * These are the caller's own limits and anchor, since a caller that was looked up cannot be found again by its name.
   */
  plan: mapping({ limits: limits.optional(), anchor: exactText.optional() }).optional(),
  entries: list(entry),
});

/** A ticket holds all that a process needs to correct a charge that another one made. The client keeps it. */
export type ReservationTicket = Infer<typeof ticket>;
export type TicketEntry = Infer<typeof entry>;

/** A random nonce makes each ticket unique and impossible to guess. */
export function writeTicket(contents: ReservationTicket): string {
  return Buffer.from(JSON.stringify({ nonce: randomUUID(), ...contents })).toString('base64url');
}

/** Checks only a ticket's form. Its marker in the store shows whether it is valid. */
export function readTicket(text: string): ReservationTicket {
  try {
    const { nonce: _, ...contents } = JSON.parse(Buffer.from(text, 'base64url').toString());
    return ticket.parse(contents);
  } catch {
    throw new OptionError('reservation is damaged: send the text that reserve returned, unchanged');
  }
}
