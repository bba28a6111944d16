import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from 'node:crypto';

/** The encryption key is derived from this, so peers with different formats reject each other's messages. */
const FORMAT = 'headgate gossip 1';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** With its envelope, a message of this size is small enough that IPv6 never fragments it. */
const MAX_REPORT_BYTES = 1050;

/**
 * One instance's view of one counter. A report holds totals and never increments, so it may safely be lost or repeated.
 */
export type CounterReport = readonly [
  limitId: string,
  key: string,
  /** The rate in force for this key. It is -1 for an unlimited limit. */
  rate: number,
  /** When the sender began to count, on its own clock, and how long ago that is. */
  startedAt: number,
  age: number,
  /** What the sender itself has admitted since then. */
  own: number,
  /** The usage of all instances together, as the sender sees it. */
  usage: number,
  /** The number of the window that `usage` belongs to. It is 0 for a token bucket. */
  window: number,
  /** The timestamps of the latest reset and the latest block, and the time that the block has left. */
  resetStamp: number,
  blockStamp: number,
  blockMs: number,
];

export interface GossipMessage {
  /** The sender's id, which is new each time that it starts. */
  readonly from: string;
  readonly sequence: number;
  readonly sentAt: number;
  readonly reports: readonly CounterReport[];
}

/** Encrypts and decrypts messages with AES-256-GCM, which hides callers' keys and authenticates the sender. */
export class Envelope {
  private readonly key: Buffer;

  constructor(secret: string) {
    this.key = scryptSync(secret, FORMAT, 32);
  }

  seal(message: GossipMessage): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.key, nonce);
    return Buffer.concat([nonce, cipher.update(JSON.stringify(message)), cipher.final(), cipher.getAuthTag()]);
  }

  /** Returns `undefined` for a datagram that was not sealed with the same secret. */
  open(datagram: Buffer): GossipMessage | undefined {
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.key, datagram.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(datagram.subarray(-TAG_BYTES));
      return JSON.parse(
        Buffer.concat([decipher.update(datagram.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString(),
      );
    } catch {
      return undefined;
    }
  }
}

/** Groups reports into at most `maxDatagrams` datagrams. It reads no more reports than fit. */
export function pack(reports: Iterable<CounterReport>, maxDatagrams: number): CounterReport[][] {
  const groups: CounterReport[][] = [];
  let room = 0;
  for (const report of reports) {
    const bytes = Buffer.byteLength(JSON.stringify(report)) + 1;
    if (bytes > room) {
      groups.push([]);
      room = MAX_REPORT_BYTES;
    }
    groups.at(-1)?.push(report);
    room -= bytes;
    if (groups.length >= maxDatagrams) break;
  }
  return groups;
}
