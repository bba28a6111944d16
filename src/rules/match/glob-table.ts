/** Holds the patterns whose fixed text, at one end, has one length. */
interface AffixGroup<Value> {
  readonly isPrefix: boolean;
  readonly length: number;
  /** The characters that these patterns have next to their `*`. Testing for one spares most texts a slice and a hash. */
  readonly edges: Set<string | undefined>;
  readonly byAffix: Map<string, Value>;
}

/**
 * Finds the values whose patterns a text may match, in a time that does not grow with their number. A pattern with `*`
 * is known only by its fixed start or its fixed end, whichever is longer, so patterns that agree on that share a value.
 */
export class GlobTable<Value> {
  private readonly create: () => Value;
  private readonly exact = new Map<string, Value>();
  private readonly groups: AffixGroup<Value>[] = [];

  constructor(create: () => Value) {
    this.create = create;
  }

  /** Returns the pattern's value, which is created on first use. */
  at(pattern: string): Value {
    const [start = '', ...rest] = pattern.split('*');
    const end = rest.at(-1);
    if (end === undefined) return this.valueIn(this.exact, pattern);
    const isPrefix = start.length >= end.length;
    const affix = isPrefix ? start : end;
    const { length } = affix;
    let group = this.groups.find((one) => one.isPrefix === isPrefix && one.length === length);
    if (group === undefined) {
      group = { isPrefix, length, edges: new Set(), byAffix: new Map() };
      this.groups.push(group);
    }
    group.edges.add(affix[isPrefix ? length - 1 : 0]);
    return this.valueIn(group.byAffix, affix);
  }

  /** Adds to `found` the value of each pattern that the text may match. */
  collect(text: string, found: Value[]): void {
    const exact = this.exact.get(text);
    if (exact !== undefined) found.push(exact);
    for (const { isPrefix, length, edges, byAffix } of this.groups) {
      if (length > text.length) continue;
      if (length > 0 && !edges.has(text[isPrefix ? length - 1 : text.length - length])) continue;
      const value = byAffix.get(isPrefix ? text.slice(0, length) : text.slice(-length));
      if (value !== undefined) found.push(value);
    }
  }

  private valueIn(values: Map<string, Value>, text: string): Value {
    if (!values.has(text)) values.set(text, this.create());
    return values.get(text) as Value;
  }
}
