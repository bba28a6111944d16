import type { PolicyPart } from '../draft.js';
import type { ConfigField } from '../field.js';
import { variableIn } from '../placeholders.js';
import { keyVariableFor, variable } from '../text-value.js';
import type { RestApi } from './operations.js';
import { idOf, type Template } from './template.js';

export interface UsagePlanKey {
  readonly name: string;
  readonly value: ConfigField;
}

export interface UsagePlan {
  readonly name: string;
  readonly field: ConfigField;
  readonly limits: Record<string, PolicyPart>;
  /** The keys are the IDs of the plan's APIs. Each value maps `/PATH/METHOD` to that method's throttle. */
  readonly stages: Map<string, ConfigField | undefined>;
  readonly keys: UsagePlanKey[];
  /** This is true if the file gives the plan any key, even a disabled one. */
  hasKeys: boolean;
}

/** Returns the usage plans that the template declares, and those that SAM creates for its APIs. */
export function readPlans(template: Template, apis: Iterable<RestApi>): UsagePlan[] {
  const plans = new Map<string, UsagePlan>();
  for (const { id, field, properties } of template.ofType('ApiGateway::UsagePlan')) {
    const plan = createPlan(id, field, properties);
    plans.set(id, plan);
    for (const stage of properties.get('ApiStages').list()) {
      const apiId = idOf(stage.get('ApiId')) ?? '';
      if (plan.stages.has(apiId)) stage.note('Not carried over: a second stage of one API in a usage plan.');
      else plan.stages.set(apiId, stage.get('Throttle'));
    }
  }
  const keys = new Map<string, UsagePlanKey | undefined>();
  for (const { id, field, properties } of template.ofType('ApiGateway::ApiKey')) {
    const isEnabled = properties.get('Enabled').flag() === true;
    if (!isEnabled) field.note(`Left out: the key ${id}, which is not Enabled.`);
    keys.set(id, isEnabled ? keyOf(id, properties.get('Value')) : undefined);
  }
  for (const api of apis) addSamPlan(api, plans, keys);

  for (const { field, properties } of template.ofType('ApiGateway::UsagePlanKey')) {
    const [plan, id = ''] = [plans.get(idOf(properties.get('UsagePlanId')) ?? ''), idOf(properties.get('KeyId'))];
    if (!keys.has(id)) keys.set(id, keyOf(id, field.with(undefined)));
    const key = keys.get(id);
    if (plan === undefined) field.note(`Not carried over: the key ${id}, whose usage plan is not in the file.`);
    else plan.hasKeys = true;
    if (key !== undefined) plan?.keys.push(key);
  }
  const used = new Set([...plans.values()].flatMap((plan) => plan.keys));
  for (const key of keys.values())
    if (key && !used.has(key)) key.value.note(`Left out: the key ${key.name}, which is in no usage plan.`);
  return [...plans.values()];
}

/** AWS generates a key's value if the file has none, so the policy must read that value from the environment. */
export function keyOf(name: string, value: ConfigField): UsagePlanKey {
  const setting = value.setting();
  if (typeof setting === 'string') return { name, value };
  const parameter = variableIn(setting?.source ?? '');
  return { name, value: value.with(variable('', keyVariableFor(parameter ?? name))) };
}

function addSamPlan(
  { id, properties }: RestApi,
  plans: Map<string, UsagePlan>,
  keys: Map<string, UsagePlanKey | undefined>,
): void {
  const field = properties.find('Auth', 'UsagePlan');
  const kind = field.get('CreateUsagePlan').choice(['PER_API', 'SHARED', 'NONE']) ?? 'NONE';
  if (kind === 'NONE') return;
  const owner = kind === 'SHARED' ? 'Serverless' : id;
  const plan = plans.get(`${owner}UsagePlan`) ?? createPlan(`${owner}UsagePlan`, field, field);
  if (JSON.stringify(plan.limits) !== JSON.stringify(readLimits(field)))
    field.note('APIs give their shared plan different limits. The first are used.');
  if (!plan.hasKeys) plan.keys.push(keyOf(`${owner}ApiKey`, field.with(undefined)));
  plan.hasKeys = true;
  plan.stages.set(id, undefined);
  plans.set(`${owner}UsagePlan`, plan);
  keys.set(`${owner}ApiKey`, plan.keys[0]);
}

function createPlan(id: string, field: ConfigField, properties: ConfigField): UsagePlan {
  const descriptive = ['Id', 'Name', 'UsagePlanName', 'Description', 'Tags'];
  properties.noteUnhandled('a usage plan', [...descriptive, 'ApiStages', 'Throttle', 'Quota', 'CreateUsagePlan']);
  const given = properties.get('UsagePlanName').or(properties.get('Name'));
  return {
    name: given.known() ?? id,
    field,
    limits: readLimits(properties),
    stages: new Map(),
    keys: [],
    hasKeys: false,
  };
}

function readLimits(properties: ConfigField): Record<string, PolicyPart> {
  const [throttle, quota] = [properties.get('Throttle'), properties.get('Quota')];
  const rate = readThrottle(throttle.get('RateLimit'), throttle.get('BurstLimit'));
  throttle.noteUnhandled('Throttle', ['RateLimit', 'BurstLimit']);
  if (!quota.isSet) return { ...(rate && { rate }) };
  const per =
    quota.get('Period').choice(['day', 'week', 'month']) ?? quota.get('Period').fail('use DAY, WEEK or MONTH');
  const limit = quota.get('Limit').number() ?? quota.get('Limit').fail('give the requests per period');
  if (per === 'week') quota.note("The policy's weeks start on Monday. If the plan's do not, give the quota an anchor.");
  quota.noteUnhandled('Quota', ['Limit', 'Period'], { Offset: '0' });
  return { ...(rate && { rate }), quota: { algorithm: 'quota', limit, per } };
}

/** AWS uses -1 for a rate or burst that is not set. */
export function readThrottle(rateField: ConfigField, burstField: ConfigField): PolicyPart | undefined {
  const [rate = -1, burst = -1] = [rateField.number(-1), burstField.number(-1)];
  if (rate === 0 || burst === 0) return { limit: 0, per: '1s' };
  if (rate < 0 && burst > 0) burstField.note('Not carried over: a burst with no rate.');
  return rate < 0 ? undefined : { limit: rate, per: '1s', burst: burst < 0 ? Math.max(1, rate) : burst };
}
