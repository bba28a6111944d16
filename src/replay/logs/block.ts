import { type Entry, UNKNOWN } from './entry.js';

const NUMBERS = 3;
const TEXTS = 4;

/** Entries as bytes: how many, their numbers, and then their texts, one to a line. */
export function packBlock(entries: readonly Entry[], withTargets: boolean): Buffer {
  const numbers = new Float64Array(1 + NUMBERS * entries.length);
  const texts: string[] = [];
  let at = 0;
  numbers[at++] = entries.length;
  for (const entry of entries) {
    numbers[at++] = entry.time;
    numbers[at++] = entry.durationMs;
    numbers[at++] = entry.status;
    texts.push(entry.peer, entry.method, withTargets ? entry.target : UNKNOWN, entry.headers);
  }
  return Buffer.concat([new Uint8Array(numbers.buffer), Buffer.from(texts.join('\n'))]);
}

/** As UTF-8. */
export function textOf(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
}

export function unpackBlock(bytes: Uint8Array): Entry[] {
  const copy = (count: number): Float64Array => new Float64Array(new Uint8Array(bytes.subarray(0, 8 * count)).buffer);
  const count = copy(1)[0] as number;
  const numbers = copy(1 + NUMBERS * count);
  const texts = textOf(bytes.subarray(numbers.byteLength)).split('\n');
  const entries: Entry[] = [];
  for (let number = 1, text = 0; entries.length < count; number += NUMBERS, text += TEXTS) {
    entries.push({
      time: numbers[number] as number,
      durationMs: numbers[number + 1] as number,
      status: numbers[number + 2] as number,
      peer: texts[text] as string,
      method: texts[text + 1] as string,
      target: texts[text + 2] as string,
      headers: texts[text + 3] as string,
    });
  }
  return entries;
}
