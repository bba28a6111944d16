import { pipeline, type Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { createGunzip } from 'node:zlib';

/** The rest of a longer line is dropped, so that a file with no line breaks cannot fill the memory. */
export const MAX_LINE_LENGTH = 2 ** 18;

const GZIP = '1f8b';
const UNREADABLE: readonly (readonly [magic: RegExp, advice: string])[] = [
  [/^28b52ffd/, 'it is compressed with zstd: pipe it in from zstdcat'],
  [/^425a683/, 'it is compressed with bzip2: pipe it in from bzcat'],
  [/^fd377a58/, 'it is compressed with xz: pipe it in from xzcat'],
  [/^504b0304/, 'it is a zip archive: pipe it in from unzip -p'],
  [/^(fffe|feff)/, 'it is UTF-16 text: save it as UTF-8'],
];
const MAGIC_BYTES = 4;
const LINE_BREAK = /\r\n?|\n/;

/** The lines of plain or gzipped UTF-8, many at a time. `onBytes` hears of what is read, before it is unzipped. */
export async function* readLines(input: Readable, onBytes: (count: number) => void): AsyncGenerator<string[]> {
  const decoder = new StringDecoder();
  let rest = '';
  let afterReturn = false;
  for await (const bytes of await unzipped(input, onBytes)) {
    const text = decoder.write(bytes);
    const lines = text.includes('\r') ? text.split(LINE_BREAK) : text.split('\n');
    // A CRLF may lie across two chunks.
    if (afterReturn && text.startsWith('\n')) lines.shift();
    afterReturn = text.endsWith('\r');
    lines[0] = rest.length < MAX_LINE_LENGTH ? (rest + lines[0]).slice(0, MAX_LINE_LENGTH) : rest;
    rest = lines.pop() as string;
    yield lines;
  }
  rest += decoder.end();
  if (rest !== '') yield [rest];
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
  return magic.startsWith(GZIP) ? pipeline(all, createGunzip({ chunkSize: 2 ** 16 }), () => {}) : all();
}
