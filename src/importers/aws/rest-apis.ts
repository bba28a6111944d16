import type { ConfigField } from '../field.js';
import { addExternalOperation, readOpenApi } from './openapi.js';
import { type ApiOperation, bodyOf, operationAt, type RestApi } from './operations.js';
import { applyResourcePolicy } from './resource-policy.js';
import { idOf, isOn, type Resource, type Template } from './template.js';

/** SAM creates this API for the events that name none. */
const IMPLICIT_API = 'ServerlessRestApi';
const MAX_PATH_DEPTH = 64;

/** Reads the template's REST APIs, with their operations and what guards each of them. */
export class RestApis {
  readonly byId = new Map<string, RestApi>();
  private readonly template: Template;
  private readonly globals: ConfigField;

  constructor(template: Template) {
    this.template = template;
    this.globals = template.root.get('Globals', 'Api');
    for (const { id, type, field, properties } of template.ofType('ApiGateway::RestApi', 'Serverless::Api')) {
      const api = this.add(id, field, type.endsWith('::Api') ? properties.or(this.globals) : properties);
      const body = bodyOf(properties);
      if (body.isSet) readOpenApi(api, body);
      else if (properties.get('BodyS3Location').or(properties.get('DefinitionUri')).isSet)
        addExternalOperation(api, '/**', field);
    }
    this.readMethods();
    const overrides = this.readEvents();
    for (const api of this.byId.values()) this.applyGuards(api, overrides);
  }

  /** Gives a file with no methods one catch-all operation that needs a key, on its first API or on a new one. */
  catchAllApi(id: string, field: ConfigField): RestApi {
    const [api = this.add(id, field, field.with(undefined))] = this.byId.values();
    operationAt(api, 'ANY', '/**', field).needsKey = true;
    this.applyGuards(api, new Map());
    field.note(
      "The file does not have the API's methods, so their authorizers are not seen. Look for any that keep callers out.",
    );
    return api;
  }

  private applyGuards(api: RestApi, overrides: ReadonlyMap<ApiOperation, ConfigField>): void {
    // An operation that is defined elsewhere may be more specific than any that is here, so its guards apply to all.
    const shared = [...(api.operations.get('ANY /**')?.guards ?? []), ...this.guardsOn(api)];
    for (const operation of api.operations.values()) {
      applySamAuth(operation, api.properties.get('Auth'), overrides.get(operation));
      operation.guards.push(...shared);
    }
    applyResourcePolicy(api);
  }

  private add(id: string, field: ConfigField, properties: ConfigField): RestApi {
    const api = { id, field, properties, operations: new Map() };
    this.byId.set(id, api);
    return api;
  }

  private apiOf(reference: ConfigField): RestApi {
    const id = idOf(reference) ?? IMPLICIT_API;
    if (!this.byId.has(id) && id !== IMPLICIT_API)
      reference.note(`The API ${id} is not in the file, so a policy on it is not seen.`);
    return this.byId.get(id) ?? this.add(id, reference, id === IMPLICIT_API ? this.globals : reference.with(undefined));
  }

  private readMethods(): void {
    const resources = new Map(this.template.ofType('ApiGateway::Resource').map((resource) => [resource.id, resource]));
    for (const { field, properties } of this.template.ofType('ApiGateway::Method')) {
      const api = this.apiOf(properties.get('RestApiId'));
      const path = pathOf(properties.get('ResourceId'), resources);
      if (path === undefined) {
        addExternalOperation(api, '/**', field);
        continue;
      }
      const operation = operationAt(api, properties.get('HttpMethod').text() ?? 'ANY', path, field);
      const type = properties.get('AuthorizationType');
      if (type.isSet && type.known()?.toUpperCase() !== 'NONE')
        operation.guards.push(`authorization of type ${type.knownOrWritten()}`);
      operation.needsKey ||= isOn(properties.get('ApiKeyRequired'));
      operation.integration = properties.get('Integration');
    }
  }

  /** Returns each event's own `Auth`. */
  private readEvents(): Map<ApiOperation, ConfigField> {
    const overrides = new Map<ApiOperation, ConfigField>();
    for (const { id, properties } of this.template.ofType('Serverless::Function', 'Serverless::StateMachine')) {
      for (const [, event] of properties.get('Events').entries()) {
        const type = event.get('Type').known();
        if (type === 'HttpApi') event.note('Not carried over: an HTTP API, which has no usage plans.');
        if (type !== 'Api') continue;
        const own = event.get('Properties');
        const api = this.apiOf(own.get('RestApiId'));
        const operation = operationAt(api, own.get('Method').text() ?? 'ANY', own.get('Path').text() ?? '/', event);
        operation.handler = id;
        overrides.set(operation, own.get('Auth'));
      }
    }
    return overrides;
  }

  private guardsOn({ properties }: RestApi): string[] {
    const endpoint = properties.get('EndpointConfiguration');
    const types = endpoint.isMapping ? endpoint.get('Type').or(endpoint.get('Types')) : endpoint;
    const inBody = bodyOf(properties).find('x-amazon-apigateway-api-key-source');
    const keySource = properties.get('ApiKeySourceType').or(inBody);
    if (keySource.known() === 'AUTHORIZER')
      keySource.note('Keys come from an authorizer. The policy reads them from X-API-Key.');
    const domains = [
      properties.get('Domain'),
      ...this.template.ofType('ApiGateway::DomainName').map((domain) => domain.properties),
    ];
    const isPrivate = types.list().some((type) => type.known() === 'PRIVATE');
    const mayNeedCertificate = (domain: ConfigField): boolean =>
      domain.isSet && (!domain.isMapping || domain.get('MutualTlsAuthentication').isSet);
    return [...(isPrivate ? ['a private endpoint'] : []), ...(domains.some(mayNeedCertificate) ? ['mutual TLS'] : [])];
  }
}

/** Returns `undefined` if one of the resource's ancestors is not in the file. */
function pathOf(reference: ConfigField, resources: ReadonlyMap<string, Resource>, depth = 0): string | undefined {
  const resource = resources.get(idOf(reference) ?? '');
  if (resource === undefined) return /root/i.test(reference.knownOrWritten()) ? '' : undefined;
  const parent = depth < MAX_PATH_DEPTH ? pathOf(resource.properties.get('ParentId'), resources, depth + 1) : undefined;
  return parent === undefined ? undefined : `${parent}/${resource.properties.get('PathPart').text() ?? ''}`;
}

/** SAM's `Auth` on an API is the default for all of its operations, and an event may override it. */
function applySamAuth(operation: ApiOperation, ofApi: ConfigField, ofEvent: ConfigField = ofApi.with(undefined)): void {
  if ([ofApi, ofEvent].some((auth) => auth.isSet && !auth.isMapping)) {
    operation.guards.push('an Auth setting that cannot be worked out');
    return;
  }
  operation.needsKey ||= isOn(ofEvent.get('ApiKeyRequired').or(ofApi.get('ApiKeyRequired')));
  const authorizer = ofEvent.get('Authorizer').or(ofApi.get('DefaultAuthorizer'));
  if (authorizer.isSet && authorizer.known() !== 'NONE')
    operation.guards.push(`the authorizer ${authorizer.knownOrWritten()}`);
  if (ofEvent.get('ResourcePolicy').isSet) operation.guards.push('a resource policy');
}
