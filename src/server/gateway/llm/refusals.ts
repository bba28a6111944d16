// These are the answers to calls that cannot be priced or allowed. An LLM route gives each its provider's shape.
import { errorResponse, type HttpRefusal } from '../../../signals/refusal.js';

const MAX_SHOWN_LENGTH = 100;

export const NOT_JSON = errorResponse(400, 'bad_request', 'The request body must be a JSON object.');
export const UNMETERED = errorResponse(
  403,
  'endpoint_not_metered',
  'The gateway cannot read what this endpoint costs, so it cannot be called under a spending limit.',
);
export const SHARED_ACCOUNT = errorResponse(
  403,
  'endpoint_not_allowed',
  "This gateway's callers share one account, so its objects cannot be listed. Ask for an object by its id.",
);
export const UNBOUNDED_BACKGROUND = errorResponse(
  400,
  'max_output_tokens_required',
  'Under a spending limit, a background call must state max_output_tokens, since its usage is never seen.',
);

export function noPriceFor(model: string): HttpRefusal {
  const shown = model.slice(0, MAX_SHOWN_LENGTH).replace(/[^\w.:/@ -]/g, '?');
  const subject = model === '' ? 'A request that names no model' : `The model '${shown}'`;
  const message = `${subject} has no price at this gateway, so it cannot be used under a spending limit.`;
  return errorResponse(403, 'model_not_priced', message);
}
