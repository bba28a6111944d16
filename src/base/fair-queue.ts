import { Heap, type HeapItem } from './heap.js';
import { type Linked, List } from './list.js';

export interface Queued<Item> extends Linked<Item> {
  readonly caller: string;
}

const MOST_TURNS_OWED = 4;

/** One caller's items. Its `priority` is the virtual time at which its next turn starts. */
interface Flow<Item extends Queued<Item>> extends HeapItem {
  readonly caller: string;
  readonly items: List<Item>;
  weight: number;
  served: boolean;
}

/**
 * Start-time fair queueing: first come, first served per caller, while callers take turns so that each is served
 * cost in proportion to its weight. A newcomer never displaces the item whose turn it is.
 */
export class FairQueue<Item extends Queued<Item>> {
  size = 0;
  private readonly flows = new Map<string, Flow<Item>>();
  /** An emptied flow stays until its turn comes round, so that leaving and rejoining gains a caller nothing. */
  private readonly turns = new Heap<Flow<Item>>();
  private virtualTime = 0;
  private totalWeight = 0;

  /** A caller that missed its turn can claim it late, by passing the `turn` that `served` last returned. */
  push(item: Item, weight: number, turn = this.virtualTime): void {
    let flow = this.flows.get(item.caller);
    if (flow === undefined) {
      flow = {
        caller: item.caller,
        items: new List(),
        weight: 0,
        served: false,
        priority: Math.max(turn, this.virtualTime - MOST_TURNS_OWED),
        position: -1,
        sequence: 0,
      };
      this.flows.set(item.caller, flow);
      this.turns.push(flow);
    }
    this.totalWeight += weight - flow.weight;
    flow.weight = weight;
    flow.items.push(item);
    this.size++;
  }

  /** The item whose turn it is. */
  peek(): Item | undefined {
    for (let flow = this.turns.first; flow !== undefined; flow = this.turns.first) {
      if (flow.items.first !== undefined) {
        this.virtualTime = Math.max(this.virtualTime, flow.priority);
        return flow.items.first;
      }
      this.forget(flow);
    }
    return undefined;
  }

  /** Records that the caller of `item`, which stays queued, was served `cost`, and returns its next turn. */
  served(item: Item, cost: number): number {
    const flow = this.flowOf(item);
    // Without this, an endless run of new callers would hold time still and starve the others.
    this.virtualTime += cost / Math.max(this.totalWeight, flow.weight);
    this.turns.remove(flow);
    flow.served = true;
    flow.priority += cost / flow.weight;
    this.turns.push(flow);
    return flow.priority;
  }

  remove(item: Item): void {
    const flow = this.flowOf(item);
    flow.items.remove(item);
    this.size--;
    // Callers that come and go unserved owe nothing, and must not pile up behind one that stays.
    if (flow.items.first === undefined && !flow.served) this.forget(flow);
  }

  private forget(flow: Flow<Item>): void {
    this.turns.remove(flow);
    this.flows.delete(flow.caller);
    this.totalWeight -= flow.weight;
  }

  private flowOf(item: Item): Flow<Item> {
    return this.flows.get(item.caller) as Flow<Item>;
  }
}
