export type Random = () => number;

/** Numbers above 0 and below 1, by a Weyl sequence through a 32-bit mixer. Each `stream` of a seed is its own. */
export function seededRandom(seed: number, stream = 0): Random {
  let state = mix(mix(seed) + stream);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    return (mix(state) + 0.5) / 2 ** 32;
  };
}

function mix(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

export function exponential(random: Random): number {
  return -Math.log(random());
}

function normal(random: Random): number {
  return Math.sqrt(2 * exponential(random)) * Math.cos(2 * Math.PI * random());
}

/** The standard normal's 99th percentile. */
const Z_99 = 2.3263;
/** Nine calls take 1, and the tenth 100. */
const BIMODAL_MEAN = 10.9;

/** Distributions of service time, each with a mean of 1. */
export const SHAPES = {
  constant: { p99: 1, draw: () => 1 },
  uniform: { p99: 1.49, draw: (random) => 0.5 + random() },
  exponential: { p99: Math.log(100), draw: exponential },
  lognormal: { p99: Math.exp(Z_99 - 0.5), draw: (random) => Math.exp(normal(random) - 0.5) },
  bimodal: { p99: 100 / BIMODAL_MEAN, draw: (random) => (random() < 0.1 ? 100 : 1) / BIMODAL_MEAN },
} satisfies Record<string, { p99: number; draw: (random: Random) => number }>;

export type LatencyShape = keyof typeof SHAPES;
