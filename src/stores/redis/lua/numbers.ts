/** Left to itself, Redis may write a large number with an exponent, which commands that want an integer refuse. */
export function integer(value: number): string {
  return string.format('%d', Math.ceil(value));
}

export function exact(value: number): string {
  return string.format('%.17g', value);
}
