import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  parseDocument,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import type { Path } from '../rules/schema/fields.js';
import { type Problem, problemAt } from '../rules/schema/problems.js';
import { type LocatedProblem, PolicyError } from './policy-error.js';
import { type Environment, fillVariables } from './variables.js';

const MAX_DEPTH = 64;
/** How many values aliases may add. It is the total that counts: one plan may be named by any number of callers. */
const MAX_ALIASED_VALUES = 2_000_000;
const NULL = /^(~|null|Null|NULL|)$/;

/** A YAML file as plain data in which every scalar is text, with the way back from a path to its line. */
export class YamlSource {
  readonly data: unknown;
  /** Unset variables and repeated keys. */
  readonly problems: Problem[] = [];
  private readonly file: string;
  private readonly env: Environment;
  private readonly lines = new LineCounter();
  private readonly document: Document;
  private readonly anchors = new Map<string, { value: unknown; size: number }>();
  private readonly indexes = new Map<YAMLMap, Map<string, Pair>>();
  private values = 0;
  private aliasedValues = 0;

  /** Throws a `PolicyError` if it is not YAML. */
  constructor(text: string, file: string, env: Environment) {
    this.file = file;
    this.env = env;
    // Each field knows its own type, so YAML must not guess: an API key 0123 is no number, and a tier `no` no
    // boolean. The library's own checks of keys and aliases take quadratic time, so `convert` makes them.
    const options = { schema: 'failsafe', lineCounter: this.lines, uniqueKeys: false, prettyErrors: false };
    this.document = parseDocument(text, options);
    const errors = [
      ...this.document.errors,
      ...this.document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED'),
    ];
    if (errors.length > 0)
      throw new PolicyError(
        file,
        errors.map((error) => this.at(error.pos[0], explain(error, text))),
      );
    this.data = this.convert(this.document.contents, []);
  }

  /** At the field's line or, if it is missing, at that of the nearest thing around it. */
  locate({ path, message }: Problem): LocatedProblem {
    let node: unknown = this.document.contents;
    let offset = this.document.contents?.range?.[0] ?? 0;
    for (const step of path) {
      const pair = isMap(node) ? this.pairsOf(node).get(String(step)) : undefined;
      const child: unknown = isSeq(node) && typeof step === 'number' ? node.items[step] : pair?.key;
      if (!isNode(child)) break;
      offset = child.range?.[0] ?? offset;
      node = pair === undefined ? child : pair.value;
    }
    return this.at(offset, message);
  }

  private pairsOf(map: YAMLMap): Map<string, Pair> {
    const pairs = this.indexes.get(map) ?? new Map(map.items.map((pair) => [String(pair.key), pair]));
    this.indexes.set(map, pairs);
    return pairs;
  }

  private convert(node: unknown, path: Path): unknown {
    if (!isNode(node)) return undefined;
    if (isAlias(node)) return this.resolve(node);
    if (path.length > MAX_DEPTH) this.refuse(node, `This is nested more than ${MAX_DEPTH} deep`);
    const before = this.values++;
    let value: unknown;
    if (isMap(node)) value = this.convertMap(node, path);
    else if (isSeq(node)) value = node.items.map((item, index) => this.convert(item, [...path, index]));
    else if (node.type !== 'PLAIN' || !NULL.test(String(node.value ?? ''))) {
      value = fillVariables(String(node.value), this.env, (name) =>
        this.problems.push(
          problemAt(path, ` needs the environment variable ${name}: set it, or write \${${name}:-default}`),
        ),
      );
    }
    if (node.anchor !== undefined) this.anchors.set(node.anchor, { value, size: this.values - before });
    return value;
  }

  private convertMap(map: YAMLMap, path: Path): Record<string, unknown> {
    const own = new Map<string, unknown>();
    const merged: [string, unknown][] = [];
    for (const { key, value } of map.items) {
      if (!isScalar(key) || key.value === '__proto__')
        this.refuse(isNode(key) ? key : map, 'This cannot be a key: use a plain name');
      const name = String(key.value).trim();
      const converted = this.convert(value, [...path, name]);
      if (own.has(name)) this.problems.push(problemAt([...path, name], ' is given twice: keep one'));
      if (name !== '<<') own.set(name, converted);
      else for (const source of [converted].flat()) merged.unshift(...this.entriesToMerge(source, key));
    }
    return Object.fromEntries([...merged, ...own]);
  }

  private entriesToMerge(source: unknown, at: Node): [string, unknown][] {
    if (typeof source !== 'object' || source === null) this.refuse(at, 'Only a mapping can be merged with <<');
    return Object.entries(source);
  }

  private resolve(alias: Alias): unknown {
    const target = this.anchors.get(alias.source);
    if (target === undefined)
      this.refuse(alias, `No anchor &${alias.source} comes before this; put text that starts with * in quotes`);
    this.values += target.size;
    this.aliasedValues += target.size;
    if (this.aliasedValues > MAX_ALIASED_VALUES) {
      this.refuse(alias, `Aliases expand to more than ${MAX_ALIASED_VALUES.toLocaleString('en')} values`);
    }
    return target.value;
  }

  private refuse(node: Node, message: string): never {
    throw new PolicyError(this.file, [this.at(node.range?.[0] ?? 0, message)]);
  }

  private at(offset: number, message: string): LocatedProblem {
    const { line, col } = this.lines.linePos(offset);
    return { line: Math.max(1, line), column: Math.max(1, col), message };
  }
}

function explain({ code, message, pos }: YAMLError, text: string): string {
  if (code === 'MULTIPLE_DOCS') return 'A second YAML document starts here: a policy is one document';
  if (code === 'RESOURCE_EXHAUSTION') return `This is nested more than ${MAX_DEPTH} deep`;
  if (text.startsWith('${', pos[0] - 1)) return 'Inside [ ] or { }, a variable needs quotes: "${NAME}"';
  return message;
}
