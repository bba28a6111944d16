import { formatDuration, readDuration } from '../base/duration.js';
import { type GateConfig, isGate } from '../rules/schema/gate.js';
import type { RuleConfig } from '../rules/schema/rule.js';

/** What a gate does, a sentence a line. */
export function describeGate(gate: GateConfig | undefined): string[] {
  if (gate === undefined || isGate(gate)) return [];
  const { concurrency = 'adaptive', queue, maxWait, callers = {} } = gate;
  const algorithm = typeof concurrency === 'object' ? (concurrency.algorithm ?? 'adaptive') : concurrency;
  const cap =
    typeof algorithm === 'number'
      ? `lets ${algorithm} requests be in flight`
      : `finds${algorithm === 'adaptive' ? '' : `, by ${algorithm},`} how many requests may be in flight`;
  return [
    `A gate ${cap}, and answers the excess with 503.`,
    ...(queue === undefined ? [] : [queue === 0 ? 'None may wait.' : `Up to ${queue} may wait.`]),
    ...(maxWait === undefined ? [] : [`None waits longer than ${formatDuration(readDuration('maxWait', maxWait))}.`]),
    ...Object.entries(callers).map(
      ([name, { weight = 1, reserved = 0 }]) =>
        `The caller ${name} has weight ${weight} and ${Number((100 * reserved).toFixed(2))}% reserved.`,
    ),
  ];
}

/** What a rule says to a gate. */
export function describeAdmission({ priority, caller }: RuleConfig): string[] {
  const turns = caller === 'ip' ? 'address' : `the verified claim ${String(caller).slice('jwt:'.length)}`;
  return [
    ...(priority === undefined ? [] : [`At a gate they are ${priority}.`]),
    ...(caller === undefined ? [] : [`At a gate, clients take turns by ${turns}.`]),
  ];
}
