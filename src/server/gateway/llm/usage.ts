// The tokens that a call has used, in the classes that providers bill, and what they cost.
import type { LlmApi, PriceConfig, PricesConfig } from '../../../policy/llm-schema.js';
import type { UsageCost } from '../../../rules/schema/named-costs.js';

/** Each token is in exactly one class, so `input` leaves out those that were read from a cache or written to one. */
export type TokenUsage = Readonly<Record<keyof PriceConfig, number>>;

/** The price of a million tokens of each class. A model that writes nothing may have none for `output`. */
export type Price = Omit<TokenUsage, 'output'> & Pick<PriceConfig, 'output'>;

export const NO_USAGE: TokenUsage = { input: 0, cachedInput: 0, cacheWrite: 0, cacheWrite1h: 0, output: 0 };

/** Anthropic charges these multiples of the input price for a write to its cache. */
const ANTHROPIC_WRITE = 1.25;
const ANTHROPIC_WRITE_1H = 2;

export function inputTokensOf({ input, cachedInput, cacheWrite, cacheWrite1h }: TokenUsage): number {
  return input + cachedInput + cacheWrite + cacheWrite1h;
}

/** A price is rounded to nine decimals, which a quota adds up exactly. */
export function costOf(usage: TokenUsage, cost: UsageCost, price: Price | undefined): number {
  if (cost === 'tokens') return inputTokensOf(usage) + usage.output;
  if (cost === 'input-tokens') return inputTokensOf(usage);
  if (cost === 'output-tokens') return usage.output;
  if (price === undefined) return 0;
  const millionths =
    usage.input * price.input +
    usage.cachedInput * price.cachedInput +
    usage.cacheWrite * price.cacheWrite +
    usage.cacheWrite1h * price.cacheWrite1h +
    usage.output * (price.output ?? 0);
  return Math.round(millionths * 1000) / 1e9;
}

/** Finds a model's price by its own name, or else by the longest name that ends in `*` and matches it. */
export class PriceList {
  private readonly byName = new Map<string, Price>();
  private readonly byPrefix: [prefix: string, price: Price][] = [];

  constructor(prices: PricesConfig, api: LlmApi) {
    for (const [name, config] of Object.entries(prices)) {
      const price = withDefaults(config, api);
      if (name.endsWith('*')) this.byPrefix.push([name.slice(0, -1), price]);
      else this.byName.set(name, price);
    }
    this.byPrefix.sort(([one], [other]) => other.length - one.length);
  }

  find(model: string): Price | undefined {
    return this.byName.get(model) ?? this.byPrefix.find(([prefix]) => model.startsWith(prefix))?.[1];
  }
}

function withDefaults(
  { input, cachedInput = input, cacheWrite, cacheWrite1h, output }: PriceConfig,
  api: LlmApi,
): Price {
  return {
    input,
    cachedInput,
    cacheWrite: cacheWrite ?? (api === 'anthropic' ? input * ANTHROPIC_WRITE : input),
    cacheWrite1h: cacheWrite1h ?? (api === 'anthropic' ? input * ANTHROPIC_WRITE_1H : input),
    output,
  };
}
