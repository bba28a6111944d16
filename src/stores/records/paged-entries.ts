import type { IndexedEntries, LogIndex } from '../../algorithms/model.js';

/** An entry is a time and a value. */
type LogEntry = [time: number, value: number];
/** A page stands for a run of older nodes that has a record of its own. Its level is one above theirs. */
type Page = [latestTime: number, total: number, count: number, level: number, id: string];
export type LogNode = LogEntry | Page;

const NODES_PER_PAGE = 16;

/** Keeps the pages of one log. A page never changes, so a reader that holds no lock sees a consistent log. */
export interface PageStorage {
  /** Returns `undefined` if the page has been lost. */
  load(id: string): LogNode[] | undefined;
  /** Stores a new page, whose latest entry has this time, and returns its id. */
  add(nodes: LogNode[], latestTime: number): string;
  remove(id: string): void;
}

/**
 * The entries of a sliding log, as a tree whose top is a short list in the key's own record. New entries join the end
 * of that list, and each full run of one level is folded into a page. The first page is unfolded again when its entries
 * are the next to expire. So a call reads and writes a number of nodes that follows the logarithm of the log's length.
 *
 * Without `pages` it is a plain list, which is how slots are kept.
 */
export class PagedEntries implements IndexedEntries, LogIndex {
  readonly index = this;
  /** The top of the tree, oldest first. It is changed in place. */
  readonly nodes: LogNode[];
  total: number;
  private readonly pages: PageStorage | undefined;
  private length: number;

  constructor(nodes: LogNode[], total: number, pages: PageStorage | undefined) {
    this.nodes = nodes;
    this.total = total;
    this.pages = pages;
    this.length = nodes.reduce((count, node) => count + countOf(node), 0);
  }

  count(): number {
    return this.length;
  }

  timeAt(rank: number): number {
    return this.entryAt(rank)[0];
  }

  valueAt(rank: number): number {
    return this.entryAt(rank)[1];
  }

  push(time: number, value: number): void {
    this.nodes.push([time, value]);
    this.length++;
    if (this.pages !== undefined) this.fold();
  }

  set(rank: number, time: number, value: number): void {
    // This loads every page on the way first, so that a missing one stops the change before it starts.
    this.entryAt(rank);
    this.replace(this.nodes, rank, [time, value]);
  }

  /** A log is only ever emptied in this way, so `count` never ends inside a page. */
  dropOldest(count: number): void {
    this.nodes.splice(0, count);
    this.length -= count;
  }

  remove(value: number): void {
    const at = this.nodes.findIndex((node) => node[1] === value);
    if (at < 0) return;
    this.nodes.splice(at, 1);
    this.length--;
  }

  /** It also unfolds pages until the first node is an entry. */
  dropExpired(per: number, now: number): void {
    const { nodes } = this;
    for (let first = nodes[0]; first !== undefined; first = nodes[0]) {
      if (first[0] + per <= now) {
        nodes.shift();
        this.total -= first[1];
        this.length -= countOf(first);
      } else if (isPage(first)) {
        nodes.splice(0, 1, ...this.childrenOf(first));
      } else {
        return;
      }
    }
  }

  rankFrom(time: number): number {
    return this.search((node) => node[0] < time)[0];
  }

  rankThatFrees(target: number): number {
    let kept = this.total;
    const [rank] = this.search((node) => {
      const isTooLittle = kept - node[1] > target;
      if (isTooLittle) kept -= node[1];
      return isTooLittle;
    });
    return Math.min(rank, this.length - 1);
  }

  private entryAt(rank: number): LogNode {
    if (this.nodes.length === this.length) return this.nodes[rank] as LogEntry;
    return this.search((node, rankOfNode) => rankOfNode + countOf(node) <= rank)[1] as LogEntry;
  }

  /** Returns the rank of the first entry that is not skipped, and that entry. A page is skipped whole or entered. */
  private search(skips: (node: LogNode, rank: number) => boolean): [number, LogNode | undefined] {
    let rank = 0;
    for (let { nodes } = this; ; ) {
      let found: LogNode | undefined;
      for (const node of nodes) {
        found = skips(node, rank) ? undefined : node;
        if (found !== undefined) break;
        rank += countOf(node);
      }
      if (found === undefined || !isPage(found)) return [rank, found];
      nodes = this.childrenOf(found);
    }
  }

  /** The last entry and the first few stay unfolded, because the next calls will read them. */
  private fold(): void {
    const { nodes } = this;
    for (let end = nodes.length - 1, level = 0; ; level++) {
      let start = end;
      while (start > 0 && levelOf(nodes[start - 1] as LogNode) === level) start--;
      start ||= NODES_PER_PAGE;
      if (end - start < NODES_PER_PAGE) return;
      nodes.splice(start, end - start, this.pageOf(nodes.slice(start, end), level + 1));
      end = start + 1;
    }
  }

  private replace(nodes: LogNode[], rank: number, entry: LogEntry): void {
    let at = 0;
    let rest = rank;
    for (; rest >= countOf(nodes[at] as LogNode); at++) rest -= countOf(nodes[at] as LogNode);
    const node = nodes[at] as LogNode;
    if (isPage(node)) {
      const children = this.childrenOf(node);
      this.replace(children, rest, entry);
      this.pages?.remove(node[4]);
      nodes[at] = this.pageOf(children, node[3]);
    } else {
      nodes[at] = entry;
    }
  }

  private pageOf(children: LogNode[], level: number): Page {
    const latestTime = (children.at(-1) as LogNode)[0];
    const total = children.reduce((sum, node) => sum + node[1], 0);
    const count = children.reduce((sum, node) => sum + countOf(node), 0);
    return [latestTime, total, count, level, (this.pages as PageStorage).add(children, latestTime)];
  }

  /** A lost page is split in halves that are lost too, so all of its usage counts as made at its latest time. */
  private childrenOf([time, total, count, level, id]: Page): LogNode[] {
    const half = (value: number, size: number): LogNode =>
      size === 1 ? [time, value] : [time, value, size, level, id];
    return this.pages?.load(id) ?? [half(total, Math.ceil(count / 2)), half(0, Math.floor(count / 2))];
  }
}

function isPage(node: LogNode): node is Page {
  return node.length > 2;
}

function countOf(node: LogNode): number {
  return node[2] ?? 1;
}

function levelOf(node: LogNode): number {
  return node[3] ?? 0;
}
