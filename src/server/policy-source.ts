import { once } from 'node:events';
import { type BigIntStats, statSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { NamedFiles } from '../policy/named-files.js';
import { PolicyError } from '../policy/policy-error.js';
import { readPolicyFile } from '../policy/read.js';
import type { PolicyFile } from '../policy/schema.js';

const LOOK_MS = 200;
const LARGE_BYTES = 2 ** 18;

/** What `policy-reader.ts` found. */
export interface Reading {
  readonly policy?: PolicyFile;
  readonly error?: string;
  readonly stamps: Stamps;
}

/** By path, what tells whether a file has changed. */
type Stamps = ReadonlyMap<string, string>;

/** Stamps each file before it is read, so that no change goes unseen. */
export class StampedFiles extends NamedFiles {
  readonly stamps: Map<string, string>;

  constructor(policyFile: string) {
    super(policyFile);
    this.stamps = new Map([[policyFile, stampOf(policyFile)]]);
  }

  override locate(path: string): string {
    const whole = super.locate(path);
    if (!this.stamps.has(whole)) this.stamps.set(whole, stampOf(whole));
    return whole;
  }
}

/** A policy file and the files that it names, which may change. */
export class PolicySource {
  private readonly file: string;
  private stamps: Stamps = new Map();

  constructor(file: string) {
    this.file = file;
  }

  read(): Promise<PolicyFile> {
    // The garbage from a large file would slow this thread's collector for as long as it is busy.
    if ((statsOf(this.file)?.size ?? 0) > LARGE_BYTES) return this.reread();
    const files = new StampedFiles(this.file);
    this.stamps = files.stamps;
    return readPolicyFile(this.file, process.env, files);
  }

  /** On another thread, since a large file takes seconds and requests must not wait for it. */
  async reread(): Promise<PolicyFile> {
    const reader = new Worker(new URL('policy-reader.js', import.meta.url), { workerData: this.file });
    const [{ policy, error, stamps }] = (await once(reader, 'message')) as [Reading];
    this.stamps = stamps;
    if (policy === undefined) throw Object.assign(new PolicyError(this.file, []), { message: error });
    return policy;
  }

  /**
   * Calls `reload` once files have changed and then rested, so that one that is being written is not read. It polls,
   * which unlike events also sees through swapped links and on network disks. Returns the function that stops it.
   */
  watch(reload: () => Promise<void>): () => void {
    let seen = '';
    let tried = '';
    let busy = false;
    const timer = setInterval(async () => {
      const before = seen;
      seen = [...this.stamps.keys()].map(stampOf).join();
      if (seen === [...this.stamps.values()].join()) tried = '';
      else if (seen === before && seen !== tried && !busy) {
        [tried, busy] = [seen, true];
        await reload();
        busy = false;
      }
    }, LOOK_MS).unref();
    return () => clearInterval(timer);
  }
}

function stampOf(path: string): string {
  const stats = statsOf(path);
  if (stats === undefined) return 'missing';
  // A pipe can be read only once.
  return stats.isFile() || stats.isDirectory() ? `${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}` : '';
}

function statsOf(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true });
  } catch {
    return undefined;
  }
}
