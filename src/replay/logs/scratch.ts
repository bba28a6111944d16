import { createCipheriv, randomBytes, randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Gives back the bytes that were kept. */
export type Kept = () => Uint8Array;

/**
 * Keeps bytes for later: the first in memory, and the rest in a temporary file. Logs hold credentials, so the file is
 * encrypted with a key that only this object has. It loses its name at once, so that it ends with the process.
 */
export class Scratch {
  private readonly key = randomBytes(16);
  private memoryLeft: number;
  private file: number | undefined = undefined;
  private size = 0;

  constructor(memoryBytes: number) {
    this.memoryLeft = memoryBytes;
  }

  keep(bytes: Uint8Array): Kept {
    this.memoryLeft -= bytes.length;
    return this.memoryLeft >= 0 ? () => bytes : this.reader(this.append(bytes), bytes.length);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
  }

  private append(bytes: Uint8Array): number {
    const position = this.size;
    try {
      this.file ??= openNameless();
      writeFileSync(this.file, this.crypt(bytes, position));
    } catch (error) {
      const fix = 'set TMPDIR to a folder with room';
      throw new Error(`Cannot sort the requests in ${tmpdir()} (${(error as Error).message}): ${fix}`);
    }
    this.size += bytes.length;
    return position;
  }

  /** Apart from `keep`, so that the function does not hold on to the bytes. */
  private reader(position: number, length: number): Kept {
    return () => {
      const bytes = Buffer.allocUnsafe(length);
      readSync(this.file as number, bytes, 0, length, position);
      return this.crypt(bytes, position);
    };
  }

  /** Counter mode is its own inverse. Each position starts a range of counters of its own. */
  private crypt(bytes: Uint8Array, position: number): Buffer {
    const counter = Buffer.alloc(16);
    counter.writeBigUInt64BE(BigInt(position));
    return createCipheriv('aes-128-ctr', this.key, counter).update(bytes);
  }
}

function openNameless(): number {
  const path = join(tmpdir(), `headgate-${randomUUID()}`);
  const file = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return file;
}
