import { isRecord } from '../../../base/options.js';
import { BYTES_PER_TOKEN } from './estimate.js';
import type { JsonObject } from './provider.js';

const [QUOTE, BACKSLASH, COLON, COMMA] = [0x22, 0x5c, 0x3a, 0x2c];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = [0x7b, 0x7d, 0x5b, 0x5d];
/** No field that matters here has a longer name. */
const MAX_NAME_LENGTH = 32;
/** A usage object has a few hundred bytes, and a few hundred more for each step of a tool loop. */
const MAX_USAGE_LENGTH = 256 * 1024;

/**
 * Finds the usage in JSON documents that arrive in pieces. It keeps nothing else of them, because one document may hold
 * a whole answer or megabytes of embeddings. Its text has one character for each byte.
 *
 * Usage is at the top of a document, or under `response` (OpenAI's events) or `message` (Anthropic's first event).
 */
export class UsageScanner {
  /** These are all the usage objects so far, merged. A stream's figures are running totals, so the latest count. */
  usage: JsonObject | undefined = undefined;
  /** It is false while all that is known is the usage at the start of a message, which lacks the output. */
  hasFinalUsage = false;
  /** Whether the current document has usage. */
  documentHasUsage = false;
  hasError = false;
  /** Whether a chat stream has said why its answer has ended, which it does just before it gives its usage. */
  hasFinishReason = false;
  private readonly textFields: ReadonlySet<string>;
  private textBytes = 0;
  private textPieces = 0;
  private depth = 0;
  private isInString = false;
  private isEscaped = false;
  private stringLength = 0;
  /** This is the latest string, unless it was too long to be a name. */
  private lastString = '';
  /** This is the name of the field whose value is being read, or empty if a name comes next. */
  private field = '';
  private topField = '';
  /** This is the depth at which the open usage object began, or 0 if none is open. */
  private usageDepth = 0;
  private usageText = '';

  constructor(textFields: ReadonlySet<string>) {
    this.textFields = textFields;
  }

  /** This estimates the output so far from its text. Each piece of a stream has at least one token. */
  get outputSeen(): number {
    return Math.max(this.textPieces, Math.ceil(this.textBytes / BYTES_PER_TOKEN));
  }

  startDocument(): void {
    this.depth = this.usageDepth = 0;
    this.isInString = this.isEscaped = this.documentHasUsage = false;
    this.field = this.usageText = '';
  }

  scan(text: string, start: number, end: number): void {
    let usageStart = start;
    let at = this.isInString ? this.readString(text, start, end) : start;
    while (at < end) {
      const code = text.charCodeAt(at++);
      if (code === QUOTE) {
        this.isInString = true;
        this.stringLength = 0;
        this.lastString = '';
        at = this.readString(text, at, end);
      } else if (code === COLON) {
        this.field = this.lastString;
        if (this.depth === 1) this.topField = this.field;
      } else if (code === COMMA) this.field = '';
      else if (code === OPEN_OBJECT || code === OPEN_LIST) {
        if (this.open(code)) usageStart = at - 1;
      } else if (
        (code === CLOSE_OBJECT || code === CLOSE_LIST) &&
        this.depth-- === this.usageDepth &&
        this.usageDepth > 0
      ) {
        this.closeUsage(text.slice(usageStart, at));
      }
    }
    if (this.usageDepth > 0 && this.usageText.length < MAX_USAGE_LENGTH) this.usageText += text.slice(usageStart, end);
  }

  /** Reads up to the end of the string or of the text, and returns where it has stopped. */
  private readString(text: string, start: number, end: number): number {
    let at = this.isEscaped ? start + 1 : start;
    for (let code = 0; at < end; at += code === BACKSLASH ? 2 : 1) {
      code = text.charCodeAt(at);
      if (code === QUOTE) break;
    }
    this.isEscaped = at > end;
    const stop = Math.min(at, end);
    this.stringLength += stop - start;
    this.lastString = this.stringLength > MAX_NAME_LENGTH ? '' : this.lastString + text.slice(start, stop);
    if (at >= end) return end;
    this.isInString = false;
    if (this.field === 'finish_reason' && this.stringLength > 0) this.hasFinishReason = true;
    if (this.field !== '' && this.stringLength > 0 && this.textFields.has(this.field)) {
      this.textBytes += this.stringLength;
      this.textPieces++;
    }
    return at + 1;
  }

  /** Enters an object or a list. Returns whether it is the usage. */
  private open(code: number): boolean {
    const { field, topField } = this;
    const depth = ++this.depth;
    this.field = '';
    const isNearTop = depth === 2 || (depth === 3 && (topField === 'response' || topField === 'message'));
    if (!isNearTop || code !== OPEN_OBJECT) return false;
    if (field === 'error') this.hasError = true;
    if (field !== 'usage') return false;
    this.usageDepth = depth;
    return true;
  }

  private closeUsage(lastPiece: string): void {
    const found = parseJson(this.usageText + lastPiece);
    this.usageDepth = 0;
    this.usageText = '';
    if (!isRecord(found)) return;
    // A later event gives null, or on some servers 0, for a figure that it does not repeat.
    const given = Object.entries(found).filter(([, value]) => value);
    if (given.length === 0) return;
    this.usage = { ...this.usage, ...Object.fromEntries(given) };
    this.hasFinalUsage = this.topField !== 'message';
    this.documentHasUsage = true;
  }
}

/** Returns `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
