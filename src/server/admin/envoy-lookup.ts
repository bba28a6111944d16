import { type CounterRef, callerCountersOf } from '../../admin/caller-counters.js';
import type { CallerCounters, CounterLookup } from '../../admin/target.js';
import type { Engine } from '../../limiter/engine.js';
import type { NamedLimit } from '../../limiter/limit.js';
import { parseAddress } from '../../rules/identify/address.js';
import { DescriptorTree, keyFor, type RuleCounters } from '../envoy/descriptor-tree.js';
import type { LoadedPolicy } from '../listener.js';

/** Returns a lookup for each limit in the files that `envoy.config` names. */
export function envoyLookupsOf({ policy: { envoy }, rules: { engine } }: LoadedPolicy): CounterLookup[] {
  const { rules } = new DescriptorTree(envoy?.loaded?.domains ?? [], envoy?.onStoreFailure, engine);
  return rules.flatMap(({ label, mode, counters }) =>
    counters ? [new EnvoyLookup(label, envoy?.dryRun === true || mode === 'shadow', counters, engine)] : [],
  );
}

class EnvoyLookup implements CounterLookup {
  readonly name: string;
  readonly dryRun: boolean;
  readonly keyAdvice = "the descriptor's value, or its values joined by |";
  private readonly counters: RuleCounters;
  private readonly engine: Engine;

  constructor(name: string, dryRun: boolean, counters: RuleCounters, engine: Engine) {
    this.name = name;
    this.dryRun = dryRun;
    this.counters = counters;
    this.engine = engine;
  }

  limitsIn(): NamedLimit[] {
    return [this.counters.limit];
  }

  find(text: string): CallerCounters | undefined {
    const { limit, unpaid } = this.counters;
    const shown = keysFor(text).map(
      (key): CounterRef => ({ limit, key, guessed: key !== text && key !== `ip:${text}` }),
    );
    const changed = [...shown, ...shown.map((entry) => ({ ...entry, limit: unpaid }))];
    return callerCountersOf(this, this.engine, text, { shown, changed });
  }
}

function keysFor(text: string): string[] {
  if (/^(global|key#[\w-]{22})$/.test(text)) return [text];
  const address = text.replace(/^ip:/, '');
  const asAddress = parseAddress(address) ? [keyFor([{ key: 'remote_address', value: address }])] : [];
  if (address !== text) return asAddress;
  const readings = text.includes('|') ? [[text], text.split('|')] : [[text]];
  return [...asAddress, ...readings.map((values) => keyFor(values.map((value) => ({ key: '', value }))))];
}
