import type { ConfigField } from '../field.js';
import { segmentsOf } from '../paths.js';

/** An operation is one HTTP method of one resource. */
export interface ApiOperation {
  /** The path is a template, such as `/orders/{id}`. */
  readonly path: string;
  /** The method is in upper case, and may be `ANY`. */
  readonly method: string;
  readonly field: ConfigField;
  needsKey: boolean;
  /** These name whatever else keeps callers out. Each is worded as the subject of a sentence. */
  readonly guards: string[];
  /** The integration has fields such as `Type` and `Uri`. */
  integration: ConfigField | undefined;
  /** This is the logical ID of the Lambda function behind the operation. */
  handler: string | undefined;
}

export interface RestApi {
  readonly id: string;
  readonly field: ConfigField;
  readonly properties: ConfigField;
  /** The keys have the form `METHOD PATH`. */
  readonly operations: Map<string, ApiOperation>;
}

/** Returns the API's operation for this method and path, and adds it if there is none. */
export function operationAt(api: RestApi, method: string, path: string, field: ConfigField): ApiOperation {
  const own = { method: method.toUpperCase(), path: normalizePath(path) };
  const name = `${own.method} ${own.path}`;
  const operation = api.operations.get(name) ?? {
    ...own,
    field,
    needsKey: false,
    guards: [],
    integration: undefined,
    handler: undefined,
  };
  api.operations.set(name, operation);
  return operation;
}

export function normalizePath(path: string): string {
  return `/${segmentsOf(path).join('/')}`;
}

/** Returns an API's inline OpenAPI document, which CloudFormation and SAM name differently. */
export function bodyOf(properties: ConfigField): ConfigField {
  return properties.get('Body').or(properties.get('DefinitionBody'));
}
