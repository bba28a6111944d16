import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

const GZIP = '1f8b';
const UNREADABLE: readonly (readonly [magic: RegExp, advice: string])[] = [
  [/^28b52ffd/, 'it is compressed with zstd: pipe it in from zstdcat'],
  [/^425a683/, 'it is compressed with bzip2: pipe it in from bzcat'],
  [/^fd377a58/, 'it is compressed with xz: pipe it in from xzcat'],
  [/^504b0304/, 'it is a zip archive: pipe it in from unzip -p'],
  [/^5b7b22/, "it is a JSON list: pipe it in from jq -c '.[]'"],
  [/^(fffe|feff)/, 'it is UTF-16 text: save it as UTF-8'],
];
const MAGIC_BYTES = 4;
const [LINE_FEED, RETURN] = [10, 13];

/**
 * Plain or gzipped text, in pieces of whole lines and at most `size` bytes, each in memory of its own. What is left of a
 * longer line is dropped. `onBytes` hears of what is read, before it is unzipped.
 */
export async function* readPieces(
  input: Readable,
  size: number,
  onBytes: (count: number) => void,
): AsyncGenerator<Buffer> {
  let piece = Buffer.allocUnsafeSlow(size);
  let filled = 0;
  let dropping = false;
  for await (const chunk of await unzipped(input, onBytes)) {
    for (let at = 0; at < chunk.length; ) {
      if (dropping) {
        at = chunk.indexOf(LINE_FEED, at) + 1;
        if (at === 0) break;
        dropping = false;
      }
      const copied = chunk.copy(piece, filled, at);
      at += copied;
      filled += copied;
      if (filled < size) break;
      // A return at the very end may be half of a CRLF.
      const end = piece.lastIndexOf(LINE_FEED) + 1 || piece.lastIndexOf(RETURN, -2) + 1;
      const whole = piece.subarray(0, end || size);
      const rest = piece.subarray(whole.length);
      dropping = end === 0;
      piece = Buffer.allocUnsafeSlow(size);
      filled = rest.copy(piece);
      yield whole;
    }
  }
  if (filled > 0) yield piece.subarray(0, filled);
}

/** By the first bytes, since a pipe has no name and a rotated log may have any. */
async function unzipped(input: Readable, onBytes: (count: number) => void): Promise<AsyncIterable<Buffer>> {
  const chunks: AsyncIterableIterator<Buffer> = input[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < MAGIC_BYTES) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  const magic = head.toString('hex', 0, MAGIC_BYTES);
  const [, advice] = UNREADABLE.find(([pattern]) => pattern.test(magic)) ?? [];
  if (advice !== undefined) throw new Error(advice);

  async function* all(): AsyncGenerator<Buffer> {
    onBytes(head.length);
    yield head;
    for await (const chunk of chunks) {
      onBytes(chunk.length);
      yield chunk;
    }
  }
  // An error on the way ends the last stream too, and so reaches its reader.
  return magic.startsWith(GZIP) ? pipeline(all, createGunzip({ chunkSize: 2 ** 18 }), () => {}) : all();
}
