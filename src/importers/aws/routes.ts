import { backendOf, type RouteBackend } from '../backend.js';
import type { PolicyDraft } from '../draft.js';
import type { DraftRoute } from '../draft-route.js';
import type { ConfigField } from '../field.js';
import { fromTemplate, prefixOf, rewriteBetween, withOptionalSlash } from '../paths.js';
import { variableName } from '../text-value.js';
import type { ApiOperation, RestApi } from './operations.js';

/** This pairs an operation with the route that was made for it. */
export interface RoutedOperation {
  readonly api: RestApi;
  readonly operation: ApiOperation;
  readonly route: DraftRoute;
}

/** Adds the routes in the order in which API Gateway prefers them. */
export function addRoutes(apis: readonly RestApi[], draft: PolicyDraft): RoutedOperation[] {
  return apis.flatMap((api) => {
    // Each API has its own host, which the file does not name.
    const label =
      apis.length > 1 ? variableName(api.id).toLowerCase().replaceAll('_', '-').replace(/^-/, '') : undefined;
    if (label)
      api.field.note(
        `The file has several APIs, so ${api.id} is served on the hosts ${label}.*: put its own in their place.`,
      );
    const operations = [...api.operations.values()];
    return operations
      .filter((operation) => needsRoute(operation, operations))
      .sort((a, b) => (rankOf(a) < rankOf(b) ? -1 : Number(rankOf(a) > rankOf(b))))
      .map((operation) => {
        const { method, path, field, guards } = operation;
        const route = draft.addRoute(`${label ?? ''} ${method.toLowerCase()} ${path.replaceAll('+', '')}`, field);
        route.fields.path = fromTemplate(path).patterns.flatMap(withOptionalSlash);
        route.fields.method = method === 'ANY' ? undefined : [method];
        route.fields.host = label ? [`${label}.*`] : undefined;
        route.needsCaller = operation.needsKey;
        for (const guard of guards) route.close(`${guard} may keep callers out, and is not carried over.`);
        if (isMock(operation)) route.close('API Gateway answers it by itself, and never sends it on by a wider route.');
        else setIntegration(api, operation, route, draft);
        return { api, operation, route };
      });
  });
}

function isMock({ integration }: ApiOperation): boolean {
  return integration?.get('Type').known()?.toUpperCase() === 'MOCK';
}

/**
 * A mock needs a route only to keep its requests from a wider one. A CORS preflight is better left to the wider one.
 */
function needsRoute(operation: ApiOperation, all: readonly ApiOperation[]): boolean {
  if (!isMock(operation)) return true;
  const { method, path, field } = operation;
  field.note('Not carried over: a mock integration, which API Gateway answers by itself.');
  const sharesMethod = (other: ApiOperation): boolean =>
    other.method === method || [other.method, method].includes('ANY');
  return method !== 'OPTIONS' && all.some((other) => sharesMethod(other) && covers(other.path, path) && !isMock(other));
}

function covers(template: string, path: string): boolean {
  const segments = path.split('/');
  const parts = template.split('/');
  const fits = /(\+\}|\*\*)$/.test(template) ? parts.length <= segments.length : parts.length === segments.length;
  return fits && parts.every((part, index) => part === segments[index] || /^[{*]/.test(part));
}

/** Returns a sort key. In each segment, a literal beats a parameter, which beats a greedy one. `ANY` comes last. */
function rankOf({ path, method }: ApiOperation): string {
  const kinds = path.split('/').map((segment) => (/\+\}|\*\*/.test(segment) ? 3 : segment.includes('{') ? 2 : 1));
  return `${kinds.join('')}0${method === 'ANY' ? 2 : Number(method !== 'HEAD')}`;
}

function setIntegration(
  api: RestApi,
  { integration, handler, path, method }: ApiOperation,
  route: DraftRoute,
  draft: PolicyDraft,
): void {
  const type = integration?.get('Type').known()?.toUpperCase();
  const uri = integration?.get('Uri');
  const isHttp = integration !== undefined && type?.startsWith('HTTP') === true;
  const handled = ['Type', 'Uri', 'HttpMethod', 'IntegrationHttpMethod', 'PassthroughBehavior'];
  if (isHttp) handled.push('RequestParameters');
  if (type === 'AWS')
    integration?.note('API Gateway calls an AWS service here. The upstream gets the request as it came.');
  integration?.noteUnhandled('an integration', handled, { ConnectionType: 'INTERNET' });
  const own = isHttp ? httpBackendOf(integration, path, method, route) : undefined;
  const inUri = uri && /functions\/\$\{(\w+)/.exec(uri.knownOrWritten())?.[1];
  route.fields.addPrefix = prefixOf(draft.setUpstream(route, [handler ?? inUri, api.id, route.name], own));
}

function httpBackendOf(
  integration: ConfigField,
  path: string,
  method: string,
  route: DraftRoute,
): RouteBackend | undefined {
  const uri = integration.get('Uri');
  const [, origin, target = ''] = /^(\w+:\/\/[^/]*|[^/]*)(.*)$/s.exec(uri.knownOrWritten()) ?? [];
  const mappings = integration.get('RequestParameters').entries();
  const sources = new Map(
    mappings.map(([name, source]) => [name, /^method\.request\.path\.(.*)/.exec(source.knownOrWritten())?.[1]]),
  );
  if ([...sources].some(([name, source]) => !name.startsWith('integration.request.path.') || source === undefined)) {
    integration.note('Not carried over: the headers and parameters that an integration sets.');
  }
  const sent =
    integration.get('IntegrationHttpMethod').or(integration.get('HttpMethod')).known()?.toUpperCase() ?? method;
  if (sent !== method && sent !== 'ANY')
    integration.note(`Not carried over: sending ${method} requests on as ${sent}.`);
  const rewrite = rewriteBetween(
    path,
    target.replace(/\{(\w+)\}/g, (_, name) => `{${sources.get(`integration.request.path.${name}`) ?? name}}`),
  );
  if (rewrite === undefined)
    route.close('its integration changes the path in a way that stripPrefix and addPrefix cannot.');
  route.fields.stripPrefix = rewrite?.strip || undefined;
  const own = origin?.includes('{') ? undefined : backendOf(uri, origin);
  return { targets: own?.targets ?? [], base: rewrite?.prefix ?? '' };
}
