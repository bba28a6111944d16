import { PolicyError } from '../../policy/policy-error.js';
import { ConfigField, type FieldSource } from '../field.js';
import type { SourceFile } from '../source.js';
import { fillPlaceholders } from './placeholders.js';
import { activeDocuments } from './profiles.js';
import { fold, type Property, pathOf, readProperties } from './properties.js';

const MAX_DEPTH = 64;

interface PropertyNode {
  /** The name keeps the spelling with which it first appeared. */
  readonly name: string | number;
  readonly first: Property;
  readonly children: Map<string, PropertyNode>;
  /** This is the index of the last document that added to the node. */
  document: number;
  value: string;
}

/** Builds one tree from the active properties, however the file mixes dots, nesting and spellings. */
export function readTree(source: SourceFile): ConfigField {
  const root = createNode('', { path: [], value: '', line: 1, column: 1 });
  activeDocuments(readProperties(source), source).forEach((properties, document) => {
    for (const property of properties) {
      if (property.path.length <= MAX_DEPTH) insert(root, property, document);
      else throw new PolicyError(source.file, [{ ...property, message: `This is nested more than ${MAX_DEPTH} deep` }]);
    }
  });
  const lookUp = (name: string): string | undefined => {
    const node = pathOf(name).reduce<PropertyNode | undefined>((outer, step) => outer?.children.get(fold(step)), root);
    return node?.children.size === 0 ? node.value : undefined;
  };
  const fieldSource: FieldSource = {
    ...source,
    fold,
    interpret: (value) => (typeof value === 'string' ? fillPlaceholders(value, lookUp, source.env) : value),
    locate(path) {
      let node = root;
      for (const step of path.slice(1)) {
        const child = typeof step === 'number' ? itemsOf(node)[step] : node.children.get(fold(String(step)));
        if (child === undefined) break;
        node = child;
      }
      return { line: node.first.line, column: node.first.column };
    },
  };
  return new ConfigField(fieldSource, dataOf(root), [0]);
}

function createNode(name: string | number, first: Property): PropertyNode {
  return { name, first, children: new Map(), document: 0, value: '' };
}

function insert(root: PropertyNode, property: Property, document: number): void {
  let node = root;
  for (const step of property.path) {
    // A later document replaces a list, but adds to a mapping.
    if (typeof step === 'number' && node.document !== document) node.children.clear();
    node.document = document;
    if (!node.children.has(fold(step))) node.children.set(fold(step), createNode(step, property));
    node = node.children.get(fold(step)) as PropertyNode;
  }
  if (node.document !== document && isList(node)) node.children.clear();
  node.value = property.value;
}

function isList({ children }: PropertyNode): boolean {
  return typeof children.values().next().value?.name === 'number';
}

const sorted = new WeakMap<PropertyNode, PropertyNode[]>();

function itemsOf(node: PropertyNode): PropertyNode[] {
  const items = sorted.get(node) ?? [...node.children.values()].sort((a, b) => Number(a.name) - Number(b.name));
  sorted.set(node, items);
  return items;
}

function dataOf(node: PropertyNode): unknown {
  if (node.children.size === 0) return node.value;
  if (isList(node)) return itemsOf(node).map(dataOf);
  return Object.fromEntries([...node.children.values()].map((child) => [child.name, dataOf(child)]));
}
