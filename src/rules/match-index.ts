import type { Matcher } from './matcher.js';
import type { Visit } from './visit.js';

interface Node {
  readonly children: Map<string, Node>;
  /** Positions in the list, rising. */
  readonly entries: number[];
}

/** Entries by the plain start of their paths, so that a request is held only against those that could match. */
export class MatchIndex<Entry extends { readonly matcher: Matcher }> {
  private readonly entries: readonly Entry[];
  private readonly root: Node = { children: new Map(), entries: [] };

  constructor(entries: readonly Entry[]) {
    this.entries = entries;
    entries.forEach(({ matcher }, position) => {
      for (const prefix of matcher.paths?.map((pattern) => pattern.prefix) ?? [[]]) {
        let node = this.root;
        for (const segment of prefix) {
          if (!node.children.has(segment)) node.children.set(segment, { children: new Map(), entries: [] });
          node = node.children.get(segment) as Node;
        }
        node.entries.push(position);
      }
    });
  }

  /** The entries that may match, in their first order. */
  candidates(visit: Visit): readonly Entry[] {
    if (this.root.children.size === 0) return this.entries;
    const positions = [...this.root.entries];
    for (const { segments } of visit.places) {
      let node: Node | undefined = this.root;
      for (let depth = 0; node !== undefined && depth < segments.length; depth++) {
        node = node.children.get((segments[depth] as string).toLowerCase());
        if (node !== undefined) positions.push(...node.entries);
      }
    }
    const unique = positions.length > 1 ? [...new Set(positions)].sort((a, b) => a - b) : positions;
    return unique.map((position) => this.entries[position] as Entry);
  }
}
