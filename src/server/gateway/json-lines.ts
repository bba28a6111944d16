import { Buffer } from 'node:buffer';

const FIRST_BYTES = 2 ** 16;
const MAX_BYTES_PER_CHARACTER = 3;
const [SPACE, QUOTE, BACKSLASH, TILDE, POINT, ZERO] = [0x20, 0x22, 0x5c, 0x7e, 0x2e, 0x30];

/**
 * Writes lines of JSON straight into a buffer, which is a sixth quicker than joining them as strings. A `label` is the
 * ASCII text that goes before a value, such as `,"status":`. A field whose value is `undefined` is left out.
 */
export class JsonLines {
  /** This counts the bytes that have been written. */
  length = 0;
  private buffer = Buffer.alloc(FIRST_BYTES);

  /** Adds ASCII text as it is. */
  ascii(text: string): this {
    const buffer = this.reserve(text.length);
    const start = this.length;
    for (let at = 0; at < text.length; at++) buffer[start + at] = text.charCodeAt(at);
    this.length = start + text.length;
    return this;
  }

  string(label: string, value: string | undefined): this {
    if (value === undefined) return this;
    const buffer = this.reserve(label.length + value.length + 2);
    let end = this.length;
    for (let at = 0; at < label.length; at++) buffer[end++] = label.charCodeAt(at);
    buffer[end++] = QUOTE;
    for (let at = 0; at < value.length; at++) {
      const code = value.charCodeAt(at);
      if (code < SPACE || code > TILDE || code === QUOTE || code === BACKSLASH) return this.json(label, value);
      buffer[end++] = code;
    }
    buffer[end++] = QUOTE;
    this.length = end;
    return this;
  }

  /** Adds a number that is not negative, rounded to one decimal. */
  decimal(label: string, value: number | undefined): this {
    if (value === undefined) return this;
    const tenths = Math.round(value * 10);
    this.ascii(label).ascii(`${Math.floor(tenths / 10)}`);
    const buffer = this.reserve(2);
    buffer[this.length++] = POINT;
    buffer[this.length++] = ZERO + (tenths % 10);
    return this;
  }

  json(label: string, value: unknown): this {
    if (value === undefined) return this;
    const text = label + JSON.stringify(value);
    this.length += this.reserve(MAX_BYTES_PER_CHARACTER * text.length).write(text, this.length);
    return this;
  }

  /** Returns a copy of what has been written, and starts again. */
  take(): Buffer {
    const bytes = Buffer.from(this.buffer.subarray(0, this.length));
    this.length = 0;
    return bytes;
  }

  private reserve(bytes: number): Buffer {
    const needed = this.length + bytes;
    if (needed > this.buffer.length) this.buffer = Buffer.concat([this.buffer], 2 * needed);
    return this.buffer;
  }
}
