import { PolicyError } from '../../policy/policy-error.js';
import type { Draft } from '../draft.js';
import type { Source } from '../source.js';
import type { Api } from './api.js';
import { Apis } from './apis.js';
import { type Plan, readPlans } from './plans.js';
import { addRoutes, type Served } from './routes.js';
import { addPlanRules, addPlans, addStageThrottles } from './rules.js';
import { idOf, Template } from './template.js';

/** Resources that bear on who gets in, and are not read. */
const UNREAD =
  /^AWS::(WAF.*WebACLAssociation|ApiGatewayV2::Api|Serverless::(HttpApi|Application)|CloudFormation::Stack|ApiGateway::(GatewayResponse|RequestValidator|BasePathMapping))$/;

/** Those that are read, or that do nothing to a request. */
const API_FIELDS = [
  'Name',
  'Description',
  'Tags',
  'OpenApiVersion',
  'FailOnWarnings',
  'StageName',
  'MethodSettings',
  'Auth',
  'Policy',
  'ApiKeySourceType',
  'EndpointConfiguration',
  'Body',
  'BodyS3Location',
  'DefinitionBody',
  'DefinitionUri',
];

export function importAws(source: Source, draft: Draft): void {
  const template = new Template(source);
  const declared = new Apis(template);
  const plans = readPlans(template, declared.byId.values());
  const seen = [...declared.byId.values()].filter(({ operations }) => operations.size > 0);
  const [first] = plans;
  if (seen.length === 0 && first === undefined) {
    throw PolicyError.about(
      source.file,
      'The file has no usage plan and no REST API with methods: give the template that has them',
    );
  }
  const apis = seen.length > 0 ? seen : [standIn(plans, declared)];
  for (const { id, type, field } of template.resources) {
    if (UNREAD.test(type)) field.note(`Not carried over: ${id}, an ${type}.`);
  }
  for (const api of declared.byId.values()) {
    if (!apis.includes(api)) api.field.note(`Left out: the API ${api.id}, whose methods are not in the file.`);
  }

  const served = addRoutes(apis, draft);
  if (served.length === 0)
    throw PolicyError.about(source.file, 'The file has no method but mocks, so there is nothing to send on');
  if (seen.length === 0 && plans.length === 1 && first?.hasKeys === false) addLonePlan(first, served, draft);
  else addPlans(plans, served, draft);
  for (const api of apis) readStages(api, template, served, draft);
  if (served.some(({ route }) => route.needsCaller)) draft.settings.apiKeyFrom = 'header:X-API-Key';
  if (seen.length > 0) source.notes.add(0, 'Paths have no stage before them, as on a custom domain.');
}

/** One API for all the plans. */
function standIn(plans: readonly Plan[], declared: Apis): Api {
  const { field, stages } = plans[0] as Plan;
  const [id] = stages.keys();
  const api = declared.standIn(id || 'api', field);
  for (const plan of plans) if (!plan.stages.has(api.id)) plan.stages.set(api.id, undefined);
  return api;
}

/** With no methods and no keys, all that the file says is how much each key may send. */
function addLonePlan(plan: Plan, served: readonly Served[], draft: Draft): void {
  const given = draft.keys.unnamed();
  if (given === undefined) {
    plan.field.note(
      'The file has no keys, so any X-API-Key is taken, and gets the plan. To take only known ones, give --key caller.',
    );
  }
  for (const { route } of served) route.needsCaller = false;
  addPlanRules(plan, served, { key: given ?? 'header:X-API-Key', onMissingKey: 'deny' }, false, draft);
}

function readStages(api: Api, template: Template, served: readonly Served[], draft: Draft): void {
  const isOwn = ({ properties }: Template['resources'][number]): boolean =>
    idOf(properties.get('RestApiId')) === api.id;
  const deployments = template
    .ofType('ApiGateway::Deployment')
    .filter(isOwn)
    .map(({ properties }) => properties);
  const [stage, ...others] = [
    ...(api.properties.get('StageName').or(api.properties.get('MethodSettings')).isSet ? [api.properties] : []),
    ...template
      .ofType('ApiGateway::Stage')
      .filter(isOwn)
      .map(({ properties }) => properties),
    ...deployments.map((deployment) => deployment.get('StageDescription')).filter(({ isMapping }) => isMapping),
  ];
  for (const other of others)
    other.note('Not carried over: a second stage. The policy is one stage, which takes the keys of all.');
  if (stage?.get('ThrottlingRateLimit').isSet)
    stage.note("Not carried over: a deployment's own throttle. Give it in MethodSettings.");
  // SAM adds an API's own list to that of Globals.
  const isSam = template.ofType('ApiGateway::RestApi').every(({ id }) => id !== api.id);
  const inherited = isSam ? template.root.get('Globals', 'Api', 'MethodSettings').list() : [];
  addStageThrottles(api, [...inherited, ...(stage?.get('MethodSettings').list() ?? [])], served, draft);
  api.properties.noteOthers('an API', API_FIELDS);
}
