/** A key of a rule, and a count that its true one is no less than. */
export type Hit = readonly [rule: string, key: string, count: number];

/** What a table held, as plain data. */
export interface Hits {
  readonly hits: readonly Hit[];
  /** The most by which any count is too low, and so the most that a key which is left out can have had. */
  readonly error: number;
}

interface Entry {
  count: number;
  /** The most that the key can have had before this entry was made. */
  readonly missed: number;
}

/**
 * The commonest keys of a stream, in bounded memory: Space-Saving, which here drops half its table at once so that a
 * flood of new keys needs no heap. Of N in all, no count is too low by more than N / `size`.
 */
export class HeavyHitters {
  private readonly size: number;
  private readonly byRule = new Map<string, Map<string, Entry>>();
  private entries = 0;
  /** No key outside the table has had more. */
  private floor = 0;
  /** What the tables that were merged into this one had lost. */
  private inherited = 0;

  /** It holds up to twice `size` keys. */
  constructor(size: number) {
    this.size = size;
  }

  add(rule: string, key: string, count: number): void {
    const entry = this.byRule.get(rule)?.get(key);
    if (entry === undefined) this.insert(rule, key, count);
    else entry.count += count;
  }

  merge({ hits, error }: Hits): void {
    for (const [rule, key, count] of hits) this.add(rule, key, count);
    this.inherited += error;
  }

  read(): Hits {
    const hits: Hit[] = [];
    for (const [rule, keys] of this.byRule) for (const [key, { count }] of keys) hits.push([rule, key, count]);
    return { hits, error: this.floor + this.inherited };
  }

  private insert(rule: string, key: string, count: number): void {
    if (this.entries === 2 * this.size) this.dropLighterHalf();
    const keys = this.byRule.get(rule) ?? new Map<string, Entry>();
    if (keys.size === 0) this.byRule.set(rule, keys);
    keys.set(key, { count, missed: this.floor });
    this.entries++;
  }

  private dropLighterHalf(): void {
    const weights = new Float64Array(this.entries);
    let index = 0;
    for (const keys of this.byRule.values()) for (const entry of keys.values()) weights[index++] = weightOf(entry);
    this.floor = weights.sort()[this.size] as number;
    this.entries = 0;
    for (const [rule, keys] of this.byRule) {
      // To fill a new map is quicker than to delete from the old one.
      const kept = new Map<string, Entry>();
      keys.forEach((entry, key) => {
        if (weightOf(entry) > this.floor) kept.set(key, entry);
      });
      if (kept.size === 0) this.byRule.delete(rule);
      else this.byRule.set(rule, kept);
      this.entries += kept.size;
    }
  }
}

function weightOf({ count, missed }: Entry): number {
  return count + missed;
}
