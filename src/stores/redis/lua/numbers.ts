/** This is three centuries. Usage far above a limit could otherwise last longer than Redis can count. */
const MAX_TTL = 1e13;

/**
 * Formats an integer. Redis would otherwise write a large number with an exponent, which integer arguments may not
 * have.
 */
export function integer(value: number): string {
  return string.format('%d', Math.ceil(value));
}

let lastExact: number | undefined;
let lastText = '';

/** Formats a number with all its digits. That is slow, and most steps of a batch format the same time. */
export function exact(value: number): string {
  if (value !== lastExact) lastText = string.format('%.17g', value);
  lastExact = value;
  return lastText;
}

export function timeToLive(ms: number): string {
  return integer(Math.min(ms, MAX_TTL));
}
