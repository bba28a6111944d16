import { existsSync } from 'node:fs';
import { BANNED } from '../../algorithms/meter.js';
import { type Clock, systemClock } from '../../base/clock.js';
import { oneAtATime } from '../../base/one-at-a-time.js';
import { DAY_MS } from '../../limiter/calendar.js';
import type { MemoryStore } from '../../stores/memory/memory-store.js';
import type { Snapshot } from '../../stores/memory/snapshot.js';
import { banTableOf } from '../../stores/memory/tables.js';
import {
  allFit,
  type InProcessStore,
  type Item,
  type Limit,
  type Operation,
  type StoreAnswer,
} from '../../stores/store.js';
import type { Log } from '../log.js';
import { type Ledger, SAVE_MS, StateFile } from './state-file.js';

/** The embedded store, with its quotas and bans kept in a file. There is no file until there is something to keep. */
export class LastingStore implements InProcessStore, Ledger {
  readonly shared = false;
  readonly inProcess = true;
  private readonly memory: MemoryStore;
  private readonly path: string;
  private readonly log: Log;
  private readonly clock: Clock;
  /** The keys that have changed since they were last saved, for each table that is kept. */
  private readonly unsaved = new Map<string, Set<string>>();
  private needsFile: boolean;
  private file: StateFile | undefined = undefined;
  private hasChanged = false;
  private readonly inTurn = oneAtATime();
  private readonly timer: NodeJS.Timeout;
  private closed = false;

  constructor(memory: MemoryStore, path: string, log: Log, clock: Clock = systemClock) {
    this.clock = clock;
    this.memory = memory;
    this.path = path;
    this.log = log;
    this.needsFile = existsSync(path);
    this.timer = setTimeout(() => this.saveInBackground(), SAVE_MS).unref();
  }

  /** How many counters and bans it holds. */
  get size(): number {
    return this.memory.size;
  }

  adopt(limit: Limit): void {
    if (!lasts(limit) && limit.ban === 0) return;
    this.needsFile = true;
    // It makes the limit's tables. Otherwise the file's rows would go into them during the first request.
    this.memory.bind(limit, this.clock);
  }

  run(operation: Operation, clock?: Clock): StoreAnswer[] {
    const answers = this.memory.run(operation, clock);
    const { kind, items } = operation;
    for (let index = 0; kind !== 'check' && index < items.length; index++) {
      const { limit, key } = items[index] as Item;
      const answer = answers[index];
      if (lasts(limit) && allFit(answers)) this.note(limit.id, answer?.key ?? key);
      // A reset is no reason to make a file, unless there may be a ban for it to lift.
      const liftsBan = kind === 'reset' && this.unsaved.has(banTableOf(limit));
      if (liftsBan || kind === 'block' || answer?.status === BANNED) this.note(banTableOf(limit), answer?.key ?? key);
    }
    return answers;
  }

  /** Opens the file, if the limits that have been adopted call for it. If it cannot, those must not come into force. */
  async open(): Promise<void> {
    const { needsFile } = this;
    this.needsFile = false;
    if (needsFile && !this.closed) await this.withFile(async () => {});
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
    if (this.keepsAny) await this.withFile((file) => file.close());
    await this.memory.close();
  }

  load(snapshot: Snapshot): void {
    this.memory.import(snapshot);
    for (const table in snapshot.tables) if (!this.unsaved.has(table)) this.unsaved.set(table, new Set());
  }

  *copy(): Generator<Snapshot> {
    for (const table of this.unsaved.keys()) yield* this.memory.tables.exportParts(table, this.clock);
  }

  *changes(): Generator<Snapshot> {
    for (const [table, keys] of this.unsaved) {
      if (keys.size > 0) yield this.memory.tables.exportKeys(table, keys);
      keys.clear();
    }
  }

  private note(table: string, key: string): void {
    const keys = this.unsaved.get(table);
    if (keys === undefined) this.unsaved.set(table, new Set([key]));
    else keys.add(key);
    this.hasChanged = true;
  }

  private withFile(use: (file: StateFile) => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      if (this.file === undefined) {
        this.file = await StateFile.open(this.path, this);
        this.log.info(`Quotas and bans are kept in ${this.path}`, { stateFile: this.path });
      }
      await use(this.file);
    }).catch(({ message }: Error) => {
      throw new Error(
        `the state file ${this.path} cannot be used: ${message}. Name another with --state FILE, or use --no-state`,
      );
    });
  }

  private async saveInBackground(): Promise<void> {
    if (this.keepsAny) {
      await this.withFile((file) => file.save()).catch(({ message }: Error) => {
        this.log.warn('state', 'The state file could not be written', { error: message });
        // A file starts with a full copy, so until there is one the keys need not pile up.
        if (this.file === undefined) for (const keys of this.unsaved.values()) keys.clear();
      });
    }
    if (!this.closed) this.timer.refresh();
  }

  private get keepsAny(): boolean {
    return this.file !== undefined || this.hasChanged;
  }
}

/** A window of a day or more is a quota in all but name. A slot ends with the process that holds it. */
function lasts({ algorithm, per }: Limit): boolean {
  return algorithm === 'quota' || (per >= DAY_MS && algorithm !== 'concurrent');
}
