import { Command } from 'ioredis';

const LINE_END = Buffer.from('\r\n');

/**
 * A script call on the store's own connection. It is encoded here because ioredis takes about as long over each
 * argument as the rest of a decision takes. ioredis is told of the first key only, by which a Cluster routes the call.
 */
export class ScriptCommand extends Command {
  private readonly encoded: Buffer;

  constructor(name: string, script: string, keys: readonly string[], args: readonly (string | Buffer)[]) {
    super(name, [script, Math.min(1, keys.length), ...keys.slice(0, 1)]);
    const texts = [name, script, String(keys.length), ...keys];
    const parts = [encodeTexts(`*${texts.length + args.length}\r\n`, texts)];
    for (const arg of args) {
      if (typeof arg === 'string') parts.push(encodeTexts('', [arg]));
      else parts.push(Buffer.from(`$${arg.length}\r\n`), arg, LINE_END);
    }
    this.encoded = Buffer.concat(parts);
  }

  override toWritable(): Buffer {
    return this.encoded;
  }
}

/** Returns `head`, and then each text as a bulk string. Most are ASCII, whose bytes need not be counted one by one. */
function encodeTexts(head: string, texts: readonly string[], isAscii = true): Buffer {
  let all = head;
  for (const text of texts) all += `$${isAscii ? text.length : Buffer.byteLength(text)}\r\n${text}\r\n`;
  const bytes = Buffer.from(all);
  return isAscii && bytes.length !== all.length ? encodeTexts(head, texts, false) : bytes;
}
