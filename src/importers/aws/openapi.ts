import type { ConfigField } from '../field.js';
import { type ApiOperation, operationAt, type RestApi } from './operations.js';

const ANY_METHOD = 'x-amazon-apigateway-any-method';
const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', ANY_METHOD];

/** Adds the operations of a Swagger or OpenAPI document. Anything defined in another file is assumed to be guarded. */
export function readOpenApi(api: RestApi, body: ConfigField): void {
  const isInline = (field: ConfigField): boolean =>
    field.isMapping && !field.get('Fn::Transform').isSet && !field.get('$ref').isSet;
  if (!isInline(body) || (body.get('paths').isSet && !isInline(body.get('paths')))) {
    addExternalOperation(api, '/**', body);
    return;
  }
  for (const [path, item] of body.get('paths').entries()) {
    if (!path.startsWith('/') || !item.isSet) continue;
    if (!isInline(item)) addExternalOperation(api, path, item);
    for (const [method, field] of isInline(item) ? item.entries() : []) {
      if (!METHODS.includes(method.toLowerCase()) || !field.isSet) continue;
      const operation = operationAt(api, method === ANY_METHOD ? 'ANY' : method, path, field);
      if (isInline(field)) readOperation(operation, body);
      else operation.guards.push('a definition that is not in the file');
    }
  }
}

export function addExternalOperation(api: RestApi, path: string, field: ConfigField): void {
  operationAt(api, 'ANY', path, field).guards.push('a definition that is not in the file');
}

function readOperation(operation: ApiOperation, body: ConfigField): void {
  const { field, guards } = operation;
  const schemes = body.get('securityDefinitions').or(body.get('components', 'securitySchemes'));
  for (const requirement of field.get('security').or(body.get('security')).list()) {
    if (!requirement.isMapping) guards.push('a security setting that cannot be worked out');
    for (const [name] of requirement.isMapping ? requirement.entries() : []) {
      if (isApiKey(name, schemes.get(name))) operation.needsKey = true;
      else if (name !== 'NONE') guards.push(`the authorizer ${name}`);
    }
  }
  const auth = field.get('x-amazon-apigateway-auth');
  if (auth.isSet && auth.get('type').known()?.toUpperCase() !== 'NONE') guards.push('IAM authorization');
  operation.integration = field.get('x-amazon-apigateway-integration');
}

/** Authorizers are declared as API keys too, but with extra fields. SAM declares the scheme `api_key` implicitly. */
function isApiKey(name: string, scheme: ConfigField): boolean {
  if (!scheme.isSet) return name === 'api_key';
  const isAuthorizer =
    scheme.get('x-amazon-apigateway-authtype').isSet || scheme.get('x-amazon-apigateway-authorizer').isSet;
  return !isAuthorizer && scheme.get('name').known()?.toLowerCase() === 'x-api-key';
}
