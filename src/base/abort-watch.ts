/** Tells items when their signal aborts, with one listener per signal however many items share it. */
export class AbortWatch<Item> {
  private readonly watched = new Map<AbortSignal, Set<Item>>();
  private readonly listener: (event: Event) => void;

  constructor(onAbort: (item: Item, reason: unknown) => void) {
    this.listener = (event) => {
      const signal = event.target as AbortSignal;
      // Newest first, so that no item moves up into the turn of one that is leaving with it.
      for (const item of [...(this.watched.get(signal) ?? [])].reverse()) onAbort(item, signal.reason);
    };
  }

  add(signal: AbortSignal, item: Item): void {
    const items = this.watched.get(signal);
    if (items !== undefined) {
      items.add(item);
      return;
    }
    this.watched.set(signal, new Set([item]));
    signal.addEventListener('abort', this.listener);
  }

  delete(signal: AbortSignal, item: Item): void {
    const items = this.watched.get(signal);
    if (!items?.delete(item) || items.size > 0) return;
    this.watched.delete(signal);
    signal.removeEventListener('abort', this.listener);
  }
}
