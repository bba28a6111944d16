import { BANNED } from '../algorithms/meter.js';
import { formatDuration } from '../base/duration.js';
import { isSlot } from '../limiter/charge.js';
import type { NamedLimit } from '../limiter/limit.js';
import type { LimitSettings } from '../limiter/limit-options.js';
import { nameIn } from '../metrics/watchers.js';
import type { Plan, PlannedLimit, Plans } from '../rules/plans.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import { counterOf, type Item, type StoreAnswer } from '../stores/store.js';
import type { Account, Finding, Ledger } from './subject.js';
import { type Source, TypedKey } from './typed-key.js';

const WHAT_TO_TYPE: Record<Source, string> = {
  ip: 'an address',
  global: 'the word global',
  caller: "a caller's name or API key",
  certificate: "a certificate's name",
  jwt: "the claim's value",
  header: "the header's value",
  query: "the query parameter's value",
  param: "the path parameter's value",
  key: 'what the key function returns',
};

interface Entry extends Item {
  readonly limit: NamedLimit;
  readonly tier: string | undefined;
  readonly guessed: boolean;
}

/** Those that have a limit. `name` is the middleware's. */
export function ledgersOf(name: string, rules: RuleSet): RuleLedger[] {
  return rules.rules
    .filter(({ plans }) => plans !== undefined)
    .map((rule) => new RuleLedger(nameIn(name, rule.name), rule, rules));
}

export class RuleLedger implements Ledger {
  readonly name: string;
  readonly kind = 'rule';
  readonly dryRun: boolean;
  private readonly rule: Rule;
  private readonly plans: Plans;
  private readonly rules: RuleSet;

  constructor(name: string, rule: Rule, rules: RuleSet) {
    this.name = name;
    this.dryRun = rule.config.dryRun === true;
    this.rule = rule;
    this.plans = rule.plans as Plans;
    this.rules = rules;
  }

  get keyAdvice(): string {
    const limits = this.plans.all(undefined).flatMap(([, plan]) => plan);
    if (limits.length === 0) return 'it again once this process has counted a request, and so knows the limits';
    const ways = limits.map((limit) => {
      const words = this.sourcesOf(limit).map((source) => WHAT_TO_TYPE[source]);
      return words.length === 1 ? words[0] : `${words.join(' and ')}, joined by |`;
    });
    return [...new Set(ways)].join(', or ');
  }

  /** A line for each limit. */
  describe(): string[] {
    const lines = this.plans
      .all(undefined)
      .flatMap(([tier, plan]) =>
        plan.map(
          ({ limit }) => `  ${tier === undefined ? '' : `Tier ${tier}, `}${limit.name}: ${termsOf(limit.settings)}.`,
        ),
      );
    return [`Rule ${this.name}${this.dryRun ? ', a dry run' : ''}`, ...new Set(lines)];
  }

  find(text: string, byName: boolean): Account | undefined {
    const typed = new TypedKey(text, this.rules, byName);
    // On every tier, since the caller may have been on another, or be on another next.
    const everywhere = this.entries(typed, this.plans.all(typed.caller));
    const own = distinct(everywhere, counterOf).filter(({ key }) => (key === 'global') === (text === 'global'));
    if (own.length === 0) return undefined;
    const { engine } = this.rules;
    const change = (kind: 'block' | 'reset', item: Item): unknown => engine.change(kind, [item]);
    const shown = this.knowsTier(typed) ? this.entries(typed, [this.planOf(typed)]) : everywhere;
    const meant = shown.filter(({ key }) => text !== 'global' || key === 'global');
    return {
      inspect: () =>
        Promise.all(distinct(meant, (entry) => `${counterOf(entry)} ${entry.tier}`).map((entry) => this.read(entry))),
      // Requests in flight still hold their slots, so of those only a ban is lifted.
      reset: () => Promise.all(own.map((item) => change(isSlot(item) ? 'block' : 'reset', item))),
      ban: (ms) => Promise.all(own.map((item) => change('block', { ...item, cost: ms }))),
    };
  }

  /** A tier that a token or a function gives is known only during a request. */
  private knowsTier({ caller }: TypedKey): boolean {
    const { tiers, tier } = this.rule.config;
    if (tiers === undefined || tier !== undefined) return false;
    const byCaller = this.rule.key?.parts.some(({ source }) => source === 'caller') === true;
    return caller !== undefined || byCaller || this.rules.callers.byName.size === 0;
  }

  private planOf({ caller }: TypedKey): [string | undefined, Plan] {
    const { tiers = {}, defaultTier } = this.rule.config;
    const tier = caller?.tier !== undefined && Object.hasOwn(tiers, caller.tier) ? caller.tier : defaultTier;
    return [tier, this.plans.of(tier, caller)];
  }

  private entries(typed: TypedKey, plans: readonly [string | undefined, Plan][]): Entry[] {
    return plans.flatMap(([tier, plan]) =>
      plan.flatMap((planned) =>
        typed.candidates(this.sourcesOf(planned)).map(({ key, fallback, guessed }) => {
          const listed = !fallback && (planned.key ?? this.rule.key)?.listed;
          return { limit: listed ? planned.listedLimit : planned.limit, key, cost: 0, tier, guessed };
        }),
      ),
    );
  }

  private sourcesOf({ key = this.rule.key }: PlannedLimit): Source[] {
    return key?.parts.map(({ source }) => source) ?? ['key'];
  }

  private async read({ limit, key, tier, guessed }: Entry): Promise<Finding> {
    const [answer] = (await this.rules.engine.check([{ limit, key, cost: 0 }])) as [StoreAnswer];
    return {
      rule: this.name,
      limit: nameIn(this.name, limit.name),
      key,
      tier: tier ?? null,
      terms: termsOf(limit.settings),
      used: answer.inUse,
      remaining: answer.remaining,
      resetMs: answer.resetMs,
      bannedMs: answer.status === BANNED ? answer.retryAfterMs : 0,
      dryRun: this.dryRun,
      degraded: answer.degraded,
      guessed,
    };
  }
}

function distinct<Value>(values: readonly Value[], identify: (value: Value) => string): Value[] {
  return [...new Map(values.map((value) => [identify(value), value])).values()];
}

function termsOf({ algorithm, limit, per, period, burst }: LimitSettings): string {
  if (limit === Infinity) return 'unlimited';
  const amount = limit.toLocaleString('en');
  if (algorithm === 'concurrent') return `${amount} at a time`;
  const rate = `${amount} per ${period ?? formatDuration(per).replace(/^1 /, '')}`;
  return algorithm === 'token-bucket' && burst !== limit ? `${rate}, burst ${burst.toLocaleString('en')}` : rate;
}
