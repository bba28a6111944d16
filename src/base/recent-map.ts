/**
 * A bounded map that forgets what has not been used lately. It keeps two generations, and drops the older one whole, so
 * that no call has to scan for what to evict.
 */
export class RecentMap<Key, Value> {
  private readonly generationSize: number;
  private young = new Map<Key, Value>();
  private old = new Map<Key, Value>();

  /** It holds at least the `generationSize` keys that were used last, and at most twice as many. */
  constructor(generationSize: number) {
    this.generationSize = generationSize;
  }

  get(key: Key): Value | undefined {
    // Even an empty `Map` hashes a new string.
    const young = this.young.size === 0 ? undefined : this.young.get(key);
    if (young !== undefined || this.old.size === 0) return young;
    const old = this.old.get(key);
    if (old !== undefined) this.set(key, old);
    return old;
  }

  set(key: Key, value: Value): void {
    if (this.young.size >= this.generationSize && !this.young.has(key)) this.age();
    this.old.delete(key);
    this.young.set(key, value);
  }

  delete(key: Key): void {
    this.young.delete(key);
    this.old.delete(key);
  }

  /** Drops the keys that have not been used since the last call. */
  age(): void {
    this.old = this.young;
    this.young = new Map();
  }

  clear(): void {
    this.young.clear();
    this.old.clear();
  }

  forEach(visit: (value: Value, key: Key) => void): void {
    this.old.forEach(visit);
    this.young.forEach(visit);
  }
}
