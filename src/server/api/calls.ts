// The bodies of the API's calls.
import { z } from 'zod';
import { fix, mapping, oneOrMany, text, wholeNumber } from '../../rules/schema/fields.js';

const MAX_RULES = 32;

/** No message repeats a key, which may be a credential. */
const NO_KEY = ' is not a key: use text that is not empty, a list of such texts, or either by limit';
const keyPart = z.union([z.string(NO_KEY).min(1, NO_KEY), z.int(NO_KEY).transform(String)]);
const key = z.union([keyPart.transform((part) => [part]), z.array(keyPart, NO_KEY)]);

/** `readCosts` has the last word on it, once the limits' names are known. */
const cost = z.unknown().optional();
const reservation = z.string(fix('send the text that reserve returned'));

export const askCall = mapping({
  rule: oneOrMany(text).refine((names) => names.length <= MAX_RULES, ` names too many: use ${MAX_RULES} at most`),
  key: z.union([key, z.record(z.string(), key, NO_KEY)]).optional(),
  caller: text.optional(),
  apiKey: z.string(' is not text: use text').optional(),
  tier: text.optional(),
  cost,
});
export const settleCall = mapping({ reservation, cost, status: wholeNumber(100, 599).optional() });
export const renewCall = mapping({ reservation });

export type AskCall = z.output<typeof askCall>;
export type SettleCall = z.output<typeof settleCall>;
