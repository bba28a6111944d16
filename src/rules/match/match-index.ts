import { type IndexKey, possiblePaths, type RequestFacts } from './facts.js';
import { GlobTable } from './glob-table.js';
import type { Matcher } from './matcher.js';
import { createTrie, type PathTrie } from './path-trie.js';

/** Holds the entries that are indexed by one attribute of a request, such as its host or one of its headers. */
interface AttributeIndex {
  readonly read: IndexKey['read'];
  readonly tries: GlobTable<PathTrie>;
  /** It has all of them, for a request that may have any value. */
  readonly all: PathTrie;
}

const EMPTY_PATH = [[]];

/** Indexes entries by one attribute and then by path, so that a request is tested only against those that could match. */
export class MatchIndex<Entry extends { readonly matcher: Matcher }> {
  private readonly entries: Entry[] = [];
  /** These entries have no condition that can be indexed, other than on the path. */
  private readonly byPathAlone = createTrie();
  private readonly byAttribute = new Map<string, AttributeIndex>();
  private hasPaths = false;
  private hasConditions = false;

  add(entry: Entry): void {
    const { paths, isSimple } = entry.matcher;
    this.hasPaths ||= paths !== undefined;
    this.hasConditions ||= this.hasPaths || !isSimple;
    // An entry goes where it has the fewest neighbours, so a value that many entries share does not crowd them together.
    const [key] = entry.matcher.indexKeys().sort((a, b) => this.neighboursAt(a) - this.neighboursAt(b));
    const tries = key === undefined ? [this.byPathAlone] : [this.indexFor(key).all, ...this.triesFor(key)];
    for (const trie of tries) trie.add(paths, this.entries.length);
    this.entries.push(entry);
  }

  /** Returns the entries that match under any reading of the request, in their original order. */
  matching(facts: RequestFacts): readonly Entry[] {
    return this.hasConditions ? this.search(facts) : this.entries;
  }

  private search(facts: RequestFacts): readonly Entry[] {
    const { entries } = this;
    if (entries.length === 1) return entries[0]?.matcher.mayMatch(facts) ? entries : [];
    const positions = this.candidates(facts);
    if (positions === undefined) return entries.filter(({ matcher }) => matcher.mayMatch(facts));
    if (positions.length > 1) positions.sort(ascending);
    const found: Entry[] = [];
    let previous = -1;
    for (const position of positions) {
      const entry = entries[position] as Entry;
      if (position !== previous && (entry.matcher.isSimple || entry.matcher.mayMatch(facts))) found.push(entry);
      previous = position;
    }
    return found;
  }

  /** Returns the positions of the entries that may match, or `undefined` if any may. */
  private candidates(facts: RequestFacts): number[] | undefined {
    const readings = this.hasPaths ? possiblePaths(facts) : EMPTY_PATH;
    if (readings === undefined) return undefined;
    const roots = [this.byPathAlone];
    for (const { read, tries, all } of this.byAttribute.values()) {
      if (all.size === 0) continue;
      const values = read(facts);
      if (values === undefined) roots.push(all);
      else for (const value of values) if (value !== undefined) tries.collect(value, roots);
    }
    const positions: number[] = [];
    // A client may repeat a value thousands of times.
    for (const root of roots.length > 2 ? new Set(roots) : roots) {
      for (const segments of readings) root.collect(segments, 0, positions);
    }
    return positions;
  }

  private indexFor({ attribute, read }: IndexKey): AttributeIndex {
    const index = this.byAttribute.get(attribute) ?? { read, tries: new GlobTable(createTrie), all: createTrie() };
    this.byAttribute.set(attribute, index);
    return index;
  }

  private triesFor(key: IndexKey): PathTrie[] {
    const { tries } = this.indexFor(key);
    return key.patterns.map((pattern) => tries.at(pattern));
  }

  private neighboursAt(key: IndexKey): number {
    return this.triesFor(key).reduce((most, { size }) => Math.max(most, size), 0);
  }
}

function ascending(a: number, b: number): number {
  return a - b;
}
