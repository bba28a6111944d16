import {
  type Alias,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { type Path, type Problem, problemAt } from '../rules/schema/problems.js';
import { withoutJsonComments } from './json-comments.js';
import { type LocatedProblem, PolicyError } from './policy-error.js';
import { SecretValues } from './secret-values.js';
import { type Environment, fillVariables } from './variables.js';
import { parseYaml } from './yaml-document.js';

/** Aliases may add this many values in total. There is no limit per anchor, since many callers may share one plan. */
const MAX_ALIASED_VALUES = 2_000_000;
const NULL = /^(~|null|Null|NULL|)$/;
const JSON_LITERAL = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?)$/;
/** A list item that consists of `${NAME:-}` is dropped if the variable is unset. */
const OPTIONAL_ITEM = /^\$\{\w+:-\}$/;

/** Reads a YAML file as plain data in which every scalar is a string, and can find the line of any path in it. */
export class YamlSource {
  /** This is the data of the first document. */
  readonly data: unknown;
  readonly documents: unknown[] = [];
  /** These problems concern variables, repeated keys and empty values. */
  readonly problems: (Problem & { readonly document?: number })[] = [];
  private readonly file: string;
  private readonly env: Environment | undefined;
  private readonly lines = new LineCounter();
  private readonly roots: readonly (Node | null)[];
  private readonly secrets = new SecretValues();
  private readonly anchors = new Map<string, { value: unknown; size: number }>();
  private readonly indexes = new Map<YAMLMap, Map<string, Pair>>();
  private values = 0;
  private aliasedValues = 0;

  /**
   * Throws a `PolicyError` if the text is not YAML. Without `env`, the file is another program's: `${` is plain text, a
   * field may be left blank, `!Tag value` reads as `{ '!Tag': value }`, and there may be several documents.
   */
  constructor(text: string, file: string, env: Environment | undefined) {
    this.file = file;
    this.env = env;
    // YAML treats a lone CR as a line break, but the library does not.
    const plain = withoutJsonComments(text.replace(/\r(?!\n)/g, '\n'));
    const { documents, syntaxErrors } = parseYaml(plain, this.lines, env === undefined);
    const located = syntaxErrors.map(({ offset, message }) => this.at(offset, message));
    if (located.length > 0) throw new PolicyError(file, located);
    this.roots = documents.map(({ contents }) => contents);
    for (const root of this.roots) this.documents.push(this.convert(root, []));
    this.data = this.documents[0];
  }

  /** Places a problem at its field's line or, if the field is missing, at the nearest enclosing node. */
  locate({ path, message, document = 0 }: YamlSource['problems'][number]): LocatedProblem {
    let node: unknown = this.roots[document];
    let offset = this.roots[document]?.range?.[0] ?? 0;
    for (const step of path) {
      const pair = isMap(node) ? this.pairsOf(node).get(String(step)) : undefined;
      const child: unknown = isSeq(node) && typeof step === 'number' ? node.items[step] : pair?.key;
      if (!isNode(child)) break;
      offset = child.range?.[0] ?? offset;
      node = pair === undefined ? child : pair.value;
    }
    return this.at(offset, this.secrets.redact({ path, message }));
  }

  errorFor(problems: readonly Problem[]): PolicyError {
    const located = problems.map((problem) => this.locate(problem));
    return new PolicyError(this.file, located);
  }

  private pairsOf(map: YAMLMap): Map<string, Pair> {
    const pairs = this.indexes.get(map) ?? new Map(map.items.map((pair) => [String(pair.key), pair]));
    this.indexes.set(map, pairs);
    return pairs;
  }

  private convert(node: unknown, path: Path): unknown {
    if (!isNode(node)) return undefined;
    if (isAlias(node)) return this.resolve(node);
    const before = this.values++;
    let value: unknown;
    if (isMap(node)) value = this.convertMap(node, path);
    else if (isSeq(node)) value = this.convertList(node, path);
    else if (node.type !== 'PLAIN' || !NULL.test(String(node.value ?? '')) || (node.value && isInRefusalBody(path))) {
      const text = String(node.value);
      value = this.env ? fillVariables(text, this.env, (rest) => this.problems.push(problemAt(path, rest))) : text;
      this.secrets.record(path, text, value as string);
      if (node.type === 'PLAIN' && JSON_LITERAL.test(text) && isInRefusalBody(path)) value = JSON.parse(text);
    }
    if (node.tag?.startsWith('!') && node.tag !== '!') value = { [node.tag]: value };
    if (node.anchor !== undefined) this.anchors.set(node.anchor, { value, size: this.values - before });
    return value;
  }

  private convertList({ items }: YAMLSeq, path: Path): unknown[] {
    const isOptional = (item: unknown): boolean => isScalar(item) && OPTIONAL_ITEM.test(String(item.value));
    return items
      .map((item, index) => this.convert(item, [...path, index]))
      .filter((value, index) => value !== '' || !isOptional(items[index]));
  }

  private convertMap(map: YAMLMap, path: Path): Record<string, unknown> {
    const own = new Map<string, unknown>();
    const merged: [string, unknown][][] = [];
    for (const { key, value } of map.items) {
      if (!isScalar(key) || key.value === '__proto__')
        this.fail(isNode(key) ? key : map, 'This cannot be a key: use a plain name');
      const name = String(key.value).trim();
      // In `{token:abc}` and `{ apiKeys: a, b }`, YAML takes a secret for a key, so no message may repeat the key.
      if (value === null) {
        const { message } = problemAt(
          path,
          ' has an entry with no value: put a space after each colon, and a list in [ ]',
        );
        this.problems.push({ path: [...path, name], message, document: this.documents.length });
        continue;
      }
      const converted = this.convert(value, [...path, name]);
      if (this.env && isBlank(value))
        this.problems.push(problemAt([...path, name], ' has no value: give one, or remove it'));
      if (own.has(name)) {
        this.problems.push({
          ...problemAt([...path, name], ' is given twice: keep one'),
          document: this.documents.length,
        });
      }
      if (name !== '<<') {
        own.set(name, converted);
        continue;
      }
      // Where merged mappings share a key, the first of them wins.
      for (const source of [converted].flat()) merged.unshift(this.entriesToMerge(source, key));
    }
    return Object.fromEntries([...merged.flat(), ...own]);
  }

  private entriesToMerge(source: unknown, at: Node): [string, unknown][] {
    if (typeof source !== 'object' || source === null) this.fail(at, 'Only a mapping can be merged with <<');
    return Object.entries(source);
  }

  /** Aliases are resolved here because the library's own method takes quadratic time. */
  private resolve(alias: Alias): unknown {
    const target = this.anchors.get(alias.source);
    if (target === undefined)
      this.fail(alias, 'No anchor of this name comes before it: put text that starts with * in quotes');
    this.values += target.size;
    this.aliasedValues += target.size;
    if (this.aliasedValues > MAX_ALIASED_VALUES) {
      this.fail(alias, `Aliases expand to more than ${MAX_ALIASED_VALUES.toLocaleString('en')} values`);
    }
    return target.value;
  }

  private fail(node: Node, message: string): never {
    throw new PolicyError(this.file, [this.at(node.range?.[0] ?? 0, message)]);
  }

  private at(offset: number, message: string): LocatedProblem {
    const { line, col } = this.lines.linePos(offset);
    return { line: Math.max(1, line), column: Math.max(1, col), message };
  }
}

/** A refusal's body is sent as JSON, so no field says what type a value in it has. */
function isInRefusalBody(path: Path): boolean {
  return path[2] === 'refusal' && path[3] === 'body' && path.length > 4;
}

/** Unlike an explicit `null`, a blank value is more often an indentation mistake than a request for the default. */
function isBlank(node: unknown): boolean {
  return isScalar(node) && node.type === 'PLAIN' && !node.value;
}
