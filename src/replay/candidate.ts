import { rulesIn } from '../policy/build.js';
import type { PolicyFile } from '../policy/schema.js';
import { kindOf } from '../policy/store-schema.js';
import { readKeyPart } from '../rules/keys.js';
import type { LimitConfig } from '../rules/schema/limit.js';
import type { Match } from '../rules/schema/match.js';
import type { PolicyConfig } from '../rules/schema/policy.js';
import { isForGateAlone, limitsIn, type RuleConfig } from '../rules/schema/rule.js';

/** A policy to try, with nothing left in it that could reach outside this process. */
export interface Candidate {
  readonly name: string;
  readonly file: PolicyFile;
  readonly config: PolicyConfig;
  /** Of the memory store that stands in for the policy's own. */
  readonly maxKeys: number | undefined;
}

/** Where a known caller's API key may be. */
export const KEY_HEADERS: readonly string[] = ['x-api-key', 'authorization'];

export function candidateOf(name: string, file: PolicyFile): Candidate {
  const { rules, jwt, gate: _gate, ...settings } = rulesIn(file);
  return {
    name,
    file,
    config: {
      ...settings,
      jwt: jwt?.jwksUrl === undefined ? jwt : undefined,
      rules: rules.filter((rule) => !isForGateAlone(rule)),
    },
    maxKeys: kindOf(file.store) === 'Redis' ? Number.MAX_SAFE_INTEGER : file.store?.maxKeys,
  };
}

/** Every request header that could change what a policy decides. */
export function headersReadBy(policy: PolicyConfig): string[] {
  const { rules, callers = {}, jwt } = policy;
  return [
    ...rules.flatMap((rule) => [...headersMatchedBy(rule.match), ...keyHeadersOf(rule)]),
    ...(Object.keys(callers).length > 0 ? KEY_HEADERS : []),
    ...(jwt === undefined ? [] : ['authorization']),
    ...[proxyHeaderOf(policy) ?? []].flat(),
  ];
}

/** Whether a request's path or query could change what a policy decides. */
export function readsTargets({ rules }: PolicyConfig): boolean {
  return rules.some(
    (rule) =>
      rule.match !== undefined ||
      keysOf(rule)
        .flat()
        .some((part) => part.startsWith('query:')),
  );
}

export function headersMatchedBy({ host, header = {}, except = [] }: Match = {}): string[] {
  return [...(host ? ['host'] : []), ...Object.keys(header), ...except.flatMap(headersMatchedBy)];
}

/** The header in which trusted proxies give the client's address, if any are trusted. */
export function proxyHeaderOf({ trustedProxies = [] }: PolicyConfig): string | undefined {
  if (!Array.isArray(trustedProxies)) return trustedProxies.header ?? 'x-forwarded-for';
  return trustedProxies.length > 0 ? 'x-forwarded-for' : undefined;
}

/** Each different key that a rule's limits count by, as its parts. */
export function keysOf(rule: RuleConfig): string[][] {
  const keys = limitsIn(rule).map(({ key }) => (key.length === 0 ? ['ip'] : key));
  return [...new Map(keys.map((key) => [key.join(), key])).values()];
}

export function limitsOf(rule: RuleConfig): LimitConfig[] {
  return limitsIn(rule).map(({ limit }) => limit as LimitConfig);
}

function keyHeadersOf(rule: RuleConfig): string[] {
  const parts = keysOf(rule).flatMap((key) => key.map((text) => readKeyPart('key', text)));
  return parts.filter(({ source }) => source === 'header').map(({ name }) => name);
}
