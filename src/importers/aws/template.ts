import { isRecord } from '../../base/options.js';
import { PolicyError } from '../../policy/policy-error.js';
import type { ConfigField } from '../field.js';
import { fieldsOf, readYaml, type SourceFile } from '../source.js';
import { DeferredText } from '../text-value.js';
import { Intrinsics, ResourceRef } from './intrinsics.js';

export interface Resource {
  /** This is the resource's logical ID. */
  readonly id: string;
  readonly type: string;
  readonly field: ConfigField;
  readonly properties: ConfigField;
}

const PLAN = 'AWS::ApiGateway::UsagePlan';

/** Reads a CloudFormation or SAM template, or any fragment of one down to the properties of a usage plan. */
export class Template {
  readonly root: ConfigField;
  readonly resources: readonly Resource[];

  constructor(source: SourceFile) {
    const { documents, locate } = readYaml(source);
    const intrinsics = new Intrinsics(documents.find(isRecord));
    const interpret = (value: unknown): unknown => intrinsics.evaluate(value);
    // The AWS CLI prints a plan's fields with a lower-case first letter, so case is ignored.
    const fold = (name: string): string => name.toLowerCase();
    const [root, second] = fieldsOf({ ...source, locate, interpret, fold }, documents);
    second?.note('Not carried over: a second document.');
    if (!root?.isMapping)
      throw PolicyError.about(source.file, 'The file is not a mapping: give a CloudFormation or SAM template');
    this.root = root;
    this.resources = resourcesIn(root).filter(({ field, id, type }) => {
      const condition = field.get('Condition');
      if (!condition.isSet || !/ApiGateway|Serverless/.test(type)) return true;
      const holds = intrinsics.isTrue(condition.known());
      if (holds === false) field.note(`Left out: ${id}, whose condition is false with the parameters' defaults.`);
      if (holds === undefined) field.note(`The condition of ${id} cannot be worked out, and is taken to be true.`);
      return holds !== false;
    });
  }

  /** Returns the resources of these types, which are given without `AWS::`. */
  ofType(...types: string[]): Resource[] {
    return this.resources.filter(({ type }) => types.includes(type.slice('AWS::'.length)));
  }
}

function resourcesIn(root: ConfigField): Resource[] {
  return entriesIn(root).flatMap(([id, field]) => {
    if (id.startsWith('Fn::')) field.note(`Not carried over: resources that ${id} makes.`);
    const type = typeOf(field);
    if (type === undefined) return [];
    return {
      id,
      type,
      field,
      properties: field.get('Type').isSet || field.get('Properties').isSet ? field.get('Properties') : field,
    };
  });
}

function entriesIn(root: ConfigField): [id: string, field: ConfigField][] {
  if (root.get('Resources').isSet) return root.get('Resources').entries();
  // `aws apigateway get-usage-plans` prints the plans under `items`.
  const items = root.get('items');
  if (Array.isArray(items.value)) return items.list().map((item, index) => [`UsagePlan${index + 1}`, item]);
  return typeOf(root) ? [['UsagePlan', root]] : root.entries();
}

function typeOf(field: ConfigField): string | undefined {
  if (!field.isMapping) return undefined;
  if (typeof field.get('Type').value === 'string') return field.get('Type').text();
  const properties = field.get('Properties').or(field);
  return properties.get('Throttle').isSet || properties.get('Quota').isSet ? PLAN : undefined;
}

/** Returns the logical ID that a field refers to or, for something outside the template, a stable name for it. */
export function idOf(field: ConfigField): string | undefined {
  if (field.value instanceof ResourceRef) return field.value.resource;
  return field.value instanceof DeferredText ? field.value.written.replace(/^\$\{([^{}]*)\}$/, '$1') : field.text();
}

/** Reads a flag that turns a guard on. To be safe, a value that cannot be known counts as on. */
export function isOn(field: ConfigField): boolean {
  return field.isSet && (field.known() === undefined || field.flag() === true);
}
