import type { Field } from '../field.js';

/** One method of one resource. */
export interface Operation {
  /** Such as `/orders/{id}`. */
  readonly path: string;
  /** In upper case, or `ANY`. */
  readonly method: string;
  readonly field: Field;
  needsKey: boolean;
  /** What else keeps callers out, each as the subject of a sentence. */
  readonly guards: string[];
  /** With `Type`, `Uri` and the like. */
  integration: Field | undefined;
  /** The logical ID of the function behind it. */
  handler: string | undefined;
}

export interface Api {
  readonly id: string;
  readonly field: Field;
  readonly properties: Field;
  /** By method and path. */
  readonly operations: Map<string, Operation>;
}

/** The operation that the API has there, or else a new one. */
export function operationAt(api: Api, method: string, path: string, field: Field): Operation {
  const own = { method: method.toUpperCase(), path: plainPath(path) };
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

export function plainPath(path: string): string {
  return `/${path.split('/').filter(Boolean).join('/')}`;
}
