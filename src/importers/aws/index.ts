import { PolicyError } from '../../policy/policy-error.js';
import type { PolicyDraft } from '../draft.js';
import type { ConfigField } from '../field.js';
import type { SourceFile } from '../source.js';
import type { RestApi } from './operations.js';
import { readPlans, type UsagePlan } from './plans.js';
import { RestApis } from './rest-apis.js';
import { addRoutes, type RoutedOperation } from './routes.js';
import { addPlanRules, addPlans, addStageThrottles } from './rules.js';
import { idOf, Template } from './template.js';

/** These types of resource affect who gets in, but are not imported. */
const UNREAD =
  /^AWS::(WAF.*WebACLAssociation|ApiGatewayV2::Api|Serverless::(HttpApi|Application)|CloudFormation::Stack|ApiGateway::(GatewayResponse|RequestValidator|BasePathMapping))$/;

/** These properties of an API have no effect on a request. */
const DESCRIPTIVE_FIELDS = ['Name', 'Description', 'Tags', 'OpenApiVersion', 'FailOnWarnings'];
const DEFINITION_FIELDS = ['Body', 'BodyS3Location', 'DefinitionBody', 'DefinitionUri'];
const IMPORTED_FIELDS = ['StageName', 'MethodSettings', 'Auth', 'Policy', 'ApiKeySourceType', 'EndpointConfiguration'];

export function importAws(source: SourceFile, draft: PolicyDraft): void {
  const template = new Template(source);
  const declared = new RestApis(template);
  const plans = readPlans(template, declared.byId.values());
  const withMethods = [...declared.byId.values()].filter(({ operations }) => operations.size > 0);
  const [first] = plans;
  if (withMethods.length === 0 && first === undefined) {
    throw PolicyError.about(
      source.file,
      'The file has no usage plan and no REST API with methods: give the template that has them',
    );
  }
  const apis = withMethods.length > 0 ? withMethods : [catchAllApi(plans, declared)];
  for (const { id, type, field } of template.resources) {
    if (UNREAD.test(type)) field.note(`Not carried over: ${id}, an ${type}.`);
  }
  for (const api of declared.byId.values()) {
    if (!apis.includes(api)) api.field.note(`Left out: the API ${api.id}, whose methods are not in the file.`);
  }

  const routed = addRoutes(apis, draft);
  if (routed.length === 0)
    throw PolicyError.about(source.file, 'The file has no method but mocks, so there is nothing to send on');
  if (withMethods.length === 0 && plans.length === 1 && first?.hasKeys === false) addKeylessPlan(first, routed, draft);
  else addPlans(plans, routed, draft);
  for (const api of apis) readStages(api, template, routed, draft);
  if (routed.some(({ route }) => route.needsCaller)) draft.settings.apiKeyFrom = 'header:X-API-Key';
  if (withMethods.length > 0) source.notes.add(0, 'Paths have no stage before them, as on a custom domain.');
}

/** Returns one API that stands for all of the plans, for a file that has no methods. */
function catchAllApi(plans: readonly UsagePlan[], declared: RestApis): RestApi {
  const { field, stages } = plans[0] as UsagePlan;
  const [id] = stages.keys();
  const api = declared.catchAllApi(id || 'api', field);
  for (const plan of plans) if (!plan.stages.has(api.id)) plan.stages.set(api.id, undefined);
  return api;
}

/** A file with no methods and no keys says only how much each key may send. */
function addKeylessPlan(plan: UsagePlan, routed: readonly RoutedOperation[], draft: PolicyDraft): void {
  const given = draft.keys.unnamed();
  if (given === undefined) {
    plan.field.note(
      'The file has no keys, so any X-API-Key is taken, and gets the plan. To take only known ones, give --key caller.',
    );
  }
  for (const { route } of routed) route.needsCaller = false;
  addPlanRules(plan, routed, { key: given ?? 'header:X-API-Key', onMissingKey: 'deny' }, false, draft);
}

function readStages(api: RestApi, template: Template, routed: readonly RoutedOperation[], draft: PolicyDraft): void {
  const ownOfType = (type: string): ConfigField[] =>
    template.ofType(type).flatMap(({ properties }) => (idOf(properties.get('RestApiId')) === api.id ? properties : []));
  const deployments = ownOfType('ApiGateway::Deployment');
  const [stage, ...others] = [
    ...(api.properties.get('StageName').or(api.properties.get('MethodSettings')).isSet ? [api.properties] : []),
    ...ownOfType('ApiGateway::Stage'),
    ...deployments.map((deployment) => deployment.get('StageDescription')).filter(({ isMapping }) => isMapping),
  ];
  for (const other of others)
    other.note('Not carried over: a second stage. The policy is one stage, which takes the keys of all.');
  if (stage?.get('ThrottlingRateLimit').isSet)
    stage.note("Not carried over: a deployment's own throttle. Give it in MethodSettings.");
  // SAM adds an API's own method settings to those in Globals.
  const isSam = template.ofType('ApiGateway::RestApi').every(({ id }) => id !== api.id);
  const inherited = isSam ? template.root.get('Globals', 'Api', 'MethodSettings').list() : [];
  addStageThrottles(api, [...inherited, ...(stage?.get('MethodSettings').list() ?? [])], routed, draft);
  api.properties.noteUnhandled('an API', [...DESCRIPTIVE_FIELDS, ...DEFINITION_FIELDS, ...IMPORTED_FIELDS]);
}
