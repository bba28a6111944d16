import type { Segments } from '../request/path.js';
import { GlobTable } from './glob-table.js';
import type { PathPattern } from './path-pattern.js';

const ANY_PATH = [{ leadingSegments: [], hasGlobstar: true }];

export function createTrie(): PathTrie {
  return new PathTrie();
}

/** Holds positions in a list by their path patterns. Each node stands for one segment. */
export class PathTrie {
  /** How many positions have been added at this node, as the root. */
  size = 0;
  private children: GlobTable<PathTrie> | undefined = undefined;
  /** These patterns continue with `**` from here. */
  private readonly matchingBelow: number[] = [];
  private readonly matchingHere: number[] = [];

  add(patterns: readonly PathPattern[] | undefined, position: number): void {
    this.size++;
    for (const { leadingSegments, hasGlobstar } of patterns ?? ANY_PATH) {
      let node: PathTrie = this;
      for (const segment of leadingSegments) {
        node.children ??= new GlobTable(createTrie);
        node = node.children.at(segment);
      }
      (hasGlobstar ? node.matchingBelow : node.matchingHere).push(position);
    }
  }

  /** Adds to `found` the position of each pattern that the path may match. */
  collect(segments: Segments, depth: number, found: number[]): void {
    for (const position of this.matchingBelow) found.push(position);
    const segment = segments[depth];
    if (segment === undefined) for (const position of this.matchingHere) found.push(position);
    else if (this.children !== undefined) {
      const next: PathTrie[] = [];
      this.children.collect(segment.toLowerCase(), next);
      for (const child of next) child.collect(segments, depth + 1, found);
    }
  }
}
