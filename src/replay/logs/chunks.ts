import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

const GZIP = '1f8b';
const UNREADABLE: readonly (readonly [magic: RegExp, advice: string])[] = [
  [/^28b52ffd/, 'it is compressed with zstd: pipe it in from zstdcat'],
  [/^425a683/, 'it is compressed with bzip2: pipe it in from bzcat'],
  [/^fd377a58/, 'it is compressed with xz: pipe it in from xzcat'],
  [/^504b0304/, 'it is a zip archive: pipe it in from unzip -p'],
  [/^5b7b22/, "it is a JSON list: pipe it in from jq -c '.[]'"],
  [/^(5b(0d|0a|20|09)*)?7b(0d)?0a/, "it is indented JSON: pipe it in from jq -c '[.] | flatten[]'"],
  [/^(fffe|feff)/, 'it is UTF-16 text: save it as UTF-8'],
];
const MAGIC_BYTES = 32;
const [LINE_FEED, RETURN] = [10, 13];

/**
 * Splits plain or gzipped text into chunks of whole lines, of at most `size` bytes. Each chunk owns its memory, so it
 * can be transferred to a thread. A longer line is truncated. `onBytes` is given the sizes before decompression.
 */
export async function* readChunks(
  input: Readable,
  size: number,
  onBytes: (count: number) => void,
): AsyncGenerator<Buffer> {
  let chunk = Buffer.allocUnsafeSlow(size);
  let filled = 0;
  let dropping = false;
  for await (const data of await unzipped(input, onBytes)) {
    for (let at = 0; at < data.length; ) {
      if (dropping) {
        at = data.indexOf(LINE_FEED, at) + 1;
        if (at === 0) break;
        dropping = false;
      }
      const copied = data.copy(chunk, filled, at);
      at += copied;
      filled += copied;
      if (filled < size) break;
      // A carriage return in the last byte may be half of a CRLF, so it does not count as the end of a line.
      const lastLineFeed = chunk.lastIndexOf(LINE_FEED);
      const end = 1 + (lastLineFeed >= 0 ? lastLineFeed : chunk.lastIndexOf(RETURN, -2));
      const complete = chunk.subarray(0, end || size);
      const rest = chunk.subarray(complete.length);
      dropping = end === 0;
      chunk = Buffer.allocUnsafeSlow(size);
      filled = rest.copy(chunk);
      yield complete;
    }
  }
  if (filled > 0) yield chunk.subarray(0, filled);
}

/** Detects compression by the first bytes, since a pipe has no file name and a rotated log may have any. */
async function unzipped(input: Readable, onBytes: (count: number) => void): Promise<AsyncIterable<Buffer>> {
  const stream: AsyncIterableIterator<Buffer> = input[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < MAGIC_BYTES) {
    const { done, value } = await stream.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  const magic = head.toString('hex', 0, MAGIC_BYTES);
  const [, advice] = UNREADABLE.find(([pattern]) => pattern.test(magic)) ?? [];
  if (advice !== undefined) throw new Error(advice);

  async function* all(): AsyncGenerator<Buffer> {
    onBytes(head.length);
    yield head;
    for await (const data of stream) {
      onBytes(data.length);
      yield data;
    }
  }
  // An error in the pipeline destroys its last stream, so the reader sees it and the callback has nothing to do.
  return magic.startsWith(GZIP) ? pipeline(all, createGunzip({ chunkSize: 2 ** 18 }), () => {}) : all();
}
