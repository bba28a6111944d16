import { type FileHandle, open, readFile, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Snapshot } from '../../stores/memory/snapshot.js';
import { decode, END_OF_COPY, encode, HEADER } from './format.js';
import { Lock } from './lock.js';

/** So that, with the time that a write takes, a crash loses less than a second. */
export const SAVE_MS = 400;
const LEAST_CHANGE_BYTES = 2 ** 20;

/** What the file is a record of. */
export interface Ledger {
  load(snapshot: Snapshot): void;
  /** All of it, in parts that are each current when taken. */
  copy(): Iterable<Snapshot>;
  /** What has changed since the last call. */
  changes(): Iterable<Snapshot>;
}

/** Appends changes, and replaces the file by a full copy once they outweigh it. One call at a time. */
export class StateFile {
  private readonly path: string;
  private readonly ledger: Ledger;
  private readonly lock: Lock;
  /** Missing while the file lacks something, or may end in half a line. Only a full copy mends that. */
  private handle: FileHandle | undefined = undefined;
  private room = 0;

  private constructor(path: string, ledger: Ledger, lock: Lock) {
    this.path = path;
    this.ledger = ledger;
    this.lock = lock;
  }

  /** Loads the file, or makes it. Rejects, with the file untouched, if it is damaged or in use. */
  static async open(path: string, ledger: Ledger): Promise<StateFile> {
    const file = new StateFile(path, ledger, await Lock.take(path));
    try {
      const bytes = await readFile(path).catch((error) =>
        error.code === 'ENOENT' ? undefined : Promise.reject(error),
      );
      for (const snapshot of bytes ? decode(bytes) : []) ledger.load(snapshot);
      await file.save();
      return file;
    } catch (error) {
      await file.lock.release();
      throw error;
    }
  }

  /** After a failure, the next call writes a full copy. */
  async save(): Promise<void> {
    try {
      await this.lock.renew();
      await (this.handle === undefined || this.room < 0 ? this.rewrite() : this.append(this.takeChanges()));
    } catch (error) {
      const { handle } = this;
      this.handle = undefined;
      await handle?.close();
      throw error;
    }
  }

  /** Leaves a file with no changes in it, in which any cut shows as damage. */
  async close(): Promise<void> {
    try {
      await this.save();
      await this.rewrite();
    } finally {
      await this.handle?.close();
      await this.lock.release();
    }
  }

  private takeChanges(): string {
    return Array.from(this.ledger.changes(), encode).join('');
  }

  private async append(lines: string): Promise<void> {
    const { handle } = this;
    if (handle === undefined || lines === '') return;
    this.room -= lines.length;
    await handle.appendFile(lines);
    await handle.datasync();
  }

  private async rewrite(): Promise<void> {
    const draftPath = `${this.path}.new`;
    const draft = await open(draftPath, 'w', 0o600);
    try {
      await this.writeCopy(draft);
      await this.lock.renew();
      await rename(draftPath, this.path);
    } catch (error) {
      await draft.close();
      await rm(draftPath, { force: true });
      throw error;
    }
    await this.handle?.close();
    this.handle = draft;
    this.room = Math.max(LEAST_CHANGE_BYTES, (await draft.stat()).size);
    await syncFolder(dirname(this.path));
  }

  /** Requests are served between the parts, and what they change goes to both files. */
  private async writeCopy(draft: FileHandle): Promise<void> {
    await draft.appendFile(HEADER);
    let savedAt = performance.now();
    for (const part of this.ledger.copy()) {
      await draft.appendFile(encode(part));
      if (performance.now() < savedAt + SAVE_MS) continue;
      savedAt = performance.now();
      await this.lock.renew();
      const changes = this.takeChanges();
      await this.append(changes);
      await draft.appendFile(changes);
    }
    await draft.appendFile(END_OF_COPY);
    await draft.datasync();
  }
}

/** Makes a rename outlast a power cut. Windows cannot open a folder, and has no need to. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
