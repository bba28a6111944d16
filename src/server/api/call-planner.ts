import { invalid, OptionError, show } from '../../base/errors.js';
import type { Eventually } from '../../base/eventually.js';
import { checkFields } from '../../base/options.js';
import { suggest } from '../../base/suggest.js';
import { readCosts } from '../../limiter/limit-set.js';
import type { Address } from '../../rules/identify/address.js';
import type { Caller, Found } from '../../rules/identify/callers.js';
import { clearKey, hashedKey, namedKey } from '../../rules/keys/encoding.js';
import type { KeyPart } from '../../rules/keys/parts.js';
import type { ChargePlan, PlannedCharge, RulePlan } from '../../rules/plan/charge-plan.js';
import type { KeyReader } from '../../rules/plan/key-reader.js';
import type { RuleLimit, RuleTiers } from '../../rules/plan/tiers.js';
import type { Rule } from '../../rules/rule.js';
import { isNamedCost, needsGateway } from '../../rules/schema/named-costs.js';
import { limitsIn } from '../../rules/schema/rule.js';
import type { LoadedPolicy } from '../listener.js';
import type { ChargeCall } from './calls.js';
import type { ReservationTicket } from './ticket.js';

/** This is what a call asks of the rules that it names. */
export interface PlannedApiCall {
  readonly plan: ChargePlan;
  /** The limits were chosen by this tier and this caller. */
  readonly tier: string | undefined;
  readonly caller: Caller | undefined;
}

/** Plans a call's charges, under the keys that the same rules count HTTP requests by. */
export class CallPlanner {
  private readonly loaded: LoadedPolicy;
  private readonly byName: ReadonlyMap<string, { rule: Rule; limitNames: string[] }>;

  constructor(loaded: LoadedPolicy) {
    this.loaded = loaded;
    const counting = loaded.rules.rules.filter(({ tiers }) => tiers !== undefined);
    this.byName = new Map(
      counting.map((rule) => [rule.name, { rule, limitNames: limitsIn(rule.config).map(({ name }) => name) }]),
    );
  }

  /** Throws an `OptionError` for a call that does not fit its rules. */
  async plan(call: ChargeCall): Promise<PlannedApiCall> {
    const rules = [...new Set(call.rule)].map((name) => this.ruleNamed(name));
    const names = this.limitNames(call.rule);
    if (call.key !== undefined && !Array.isArray(call.key)) checkFields('key', call.key, names);
    const costOf = readCosts(call.cost, names);
    const found = await this.callerOf(call);
    const caller = typeof found === 'object' ? found : undefined;
    const tiers = rules.flatMap(({ config }) => Object.keys(config.tiers ?? {}));
    if (call.tier !== undefined && !tiers.includes(call.tier))
      throw invalid(
        'tier',
        call.tier,
        tiers.length > 0 ? suggest(call.tier, tiers) : 'the rule has no tiers; remove it',
      );
    const tier = call.tier ?? caller?.tier;
    const planOf = (rule: Rule): RulePlan =>
      found === 'unavailable' && rule.needsCaller
        ? { kind: 'unidentified', rule }
        : this.planRule(rule, call, tier, caller, costOf);
    return { tier, caller, plan: rules.map(planOf) };
  }

  /**
   * Returns the limits' names in every tier, so that a service can name its costs without knowing its caller's tier.
   */
  limitNames(ruleNames: readonly string[]): string[] {
    return [...new Set(ruleNames.flatMap((name) => this.byName.get(name)?.limitNames ?? []))];
  }

  /** Returns the limit of a rule that counts under `id`, unless a reload has removed it. */
  limitOf(
    ruleName: string,
    id: string,
    { tier, caller: name, plan }: ReservationTicket,
  ): Pick<PlannedCharge, 'limit' | 'chargeOn'> | undefined {
    const rule = this.byName.get(ruleName)?.rule;
    const caller = (name === undefined ? undefined : this.loaded.rules.callers.byName.get(name)) ?? plan;
    for (const entry of rule?.tiers?.of(tier, caller) ?? []) {
      const limit = [entry.limit, entry.callerLimit].find((candidate) => candidate.id === id);
      if (limit !== undefined) return { limit, chargeOn: entry.chargeOn ?? rule?.config.chargeOn };
    }
    return undefined;
  }

  private ruleNamed(name: string): Rule {
    const rule = this.byName.get(name)?.rule;
    if (rule !== undefined) return rule;
    throw invalid('rule', name, this.byName.size > 0 ? suggest(name, [...this.byName.keys()]) : 'no rule has a limit');
  }

  callerOf({ caller: name, apiKey }: Pick<ChargeCall, 'caller' | 'apiKey'>): Eventually<Found> {
    const { callers, lookup } = this.loaded.rules;
    if (name === undefined) return callers.withKey(apiKey) ?? (apiKey && lookup ? lookup.find(apiKey) : 'unknown');
    if (apiKey !== undefined) throw new OptionError('caller and apiKey both say who is calling: send one');
    const caller = callers.byName.get(name);
    // The message does not repeat the name, in case it is an API key in the wrong field.
    if (caller === undefined)
      throw new OptionError("caller is not a name in the policy's callers: use one, or send apiKey");
    return caller;
  }

  private planRule(
    rule: Rule,
    call: ChargeCall,
    tier: string | undefined,
    caller: Caller | undefined,
    costOf: (name: string) => number | undefined,
  ): RulePlan {
    const { onMissingKey = 'address', cost = 1, chargeOn } = rule.config;
    const limits = (rule.tiers as RuleTiers).of(tier, caller);
    const address = limits.map((entry) => this.addressFor(entry, rule, call)).find((found) => found !== undefined);
    if (rule.allows?.({ caller, address }) === false) return { kind: 'forbidden', rule };
    if (rule.exempts?.({ caller, address })) return { kind: 'charge', rule, charges: [] };
    const charges: PlannedCharge[] = [];
    for (const entry of limits) {
      const given = entry.limit.algorithm === 'concurrent' ? 1 : (entry.cost ?? cost);
      if (isNamedCost(given)) throw needsGateway(`the cost of ${entry.limit.name}`, given, 'ask for another rule');
      const reader = entry.key ?? (rule.key as KeyReader);
      const isUnknownCaller = caller === undefined && reader.parts.some(({ source }) => source === 'caller');
      if (isUnknownCaller && onMissingKey === 'deny') return { kind: 'unauthorized', rule };
      if (isUnknownCaller && onMissingKey === 'skip') continue;
      const limit = !isUnknownCaller && reader.isByCaller ? entry.callerLimit : entry.limit;
      charges.push({
        limit,
        key: this.keyOf(isUnknownCaller ? BY_ADDRESS : reader.parts, valuesFor(entry, call), caller, entry),
        cost: limit.algorithm === 'concurrent' ? 1 : (costOf(limit.name) ?? (given as number)),
        rule,
        chargeOn: entry.chargeOn ?? chargeOn,
      });
    }
    return { kind: 'charge', rule, charges };
  }

  private keyOf(parts: readonly KeyPart[], values: string[], caller: Caller | undefined, { limit }: RuleLimit): string {
    const needed = parts.filter(needsValue);
    if (needed.length > 0 && values.length !== needed.length) {
      const wanted = needed.length === 1 ? 'one text' : `a list of ${needed.length} texts`;
      const why = parts === BY_ADDRESS ? ', to count a caller who is not known' : '';
      throw new OptionError(`key does not fit the limit ${show(limit.name)}: send ${wanted}${why}`);
    }
    const keys = parts.map((part) => {
      if (part.source === 'global' || part.source === 'caller')
        return part.source === 'global' ? 'global' : caller?.key;
      const value = values[needed.indexOf(part)];
      if (part.source === 'ip') return this.addressIn(value)?.key ?? hashedKey('key', value);
      return part.source === 'jwt' || part.source === 'certificate'
        ? clearKey(part.source, value)
        : namedKey(part, value);
    });
    return keys.join('|');
  }

  /** Returns the address for `allow` and `exempt`. A header's value is never one, since any client can write it. */
  private addressFor(entry: RuleLimit, rule: Rule, call: ChargeCall): Address | undefined {
    const needed = (entry.key ?? (rule.key as KeyReader)).parts.filter(needsValue);
    const index = needed.length === 0 ? 0 : needed.findIndex(({ source }) => source === 'ip');
    return this.addressIn(valuesFor(entry, call)[index]);
  }

  private addressIn(text: string | undefined): Address | undefined {
    return this.loaded.rules.addresses.parse(text);
  }
}

const BY_ADDRESS: readonly KeyPart[] = [{ source: 'ip', name: '' }];

function needsValue({ source }: KeyPart): boolean {
  return source !== 'global' && source !== 'caller';
}

function valuesFor({ limit: { name } }: RuleLimit, { key = [] }: ChargeCall): string[] {
  if (Array.isArray(key)) return key;
  return (Object.hasOwn(key, name) && key[name]) || [];
}
