import { counterKind, type Limit } from '../store.js';

/** The version of the key layout and the values. A change to either must raise it and come with a migration. */
const FORMAT_VERSION = 1;

/** One of these tags hashes into each sixteenth of a Cluster's slots, so that the nodes share the load evenly. */
export const TAGS: readonly string[] = '18 5x 1a j 19 2 64 2t 7t 34 du 2j 6r 22 dt t'.split(' ');

/**
 * Names the keys of one Cluster tag, or of a server that needs no tags. Redis hashes only the first braces in a key,
 * which are the tag's, so users' text cannot form a tag.
 */
export class KeySpace {
  /** This process's id among the instances. */
  readonly instance: string;
  /** Every key starts with this. */
  readonly root: string;

  constructor(prefix: string, tag: string | undefined, instance: string) {
    this.instance = instance;
    this.root = `${prefix}:${FORMAT_VERSION}:${tag === undefined ? '' : `{${tag}}:`}`;
  }

  /**
   * Returns the prefix of a limit's counters, which `keySuffix` completes. A log or slots have `+` in between, and a
   * counter's history has `!`.
   */
  counters(limit: Limit): string {
    return `${this.root}${limit.scope}:${counterKind(limit)}`;
  }

  bans(limit: Pick<Limit, 'scope'>): string {
    return `${this.root}${limit.scope}:bans`;
  }

  instances(): string {
    return `${this.root}instances`;
  }

  checkpoint(instance: string = this.instance): string {
    return `${this.root}checkpoint:${instance}`;
  }

  notes(topic: string): string {
    return `${this.root}notes:${topic}`;
  }

  resetLog(): string {
    return `${this.root}resets`;
  }

  /** Returns the key that holds the number of an instance's last repayment. */
  repaid(instance: string): string {
    return `${this.root}repaid:${instance}`;
  }
}

/** UTF-8 gives all lone surrogates the same bytes, so a key that has one is written as JSON. */
export function keySuffix(key: string): string {
  return key.isWellFormed() ? `:${key}` : `;${JSON.stringify(key)}`;
}

/** Returns the key for which `keySuffix` gave this suffix. */
export function keyOfSuffix(suffix: string): string {
  return suffix.startsWith(':') ? suffix.slice(1) : JSON.parse(suffix.slice(1));
}

/** Returns the index of a key's tag, by FNV-1a over its UTF-16 units. This function is part of the stored format. */
export function tagIndex(key: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193);
  return (hash ^ (hash >>> 16)) & (TAGS.length - 1);
}
