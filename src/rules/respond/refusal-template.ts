import { escapeMarkup } from '../../base/escape-markup.js';
import type { Decision } from '../../limiter/decision.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import { wholeSeconds } from '../../signals/response-headers.js';
import type { Caller } from '../identify/callers.js';
import { PLACEHOLDER, type PLACEHOLDER_NAMES, type RefusalConfig } from '../schema/refusal.js';

type Values = Record<string, string | number | undefined>;
type Escape = (text: string) => string;

const escapeJson: Escape = (text) => JSON.stringify(text).slice(1, -1);
const escapeHeader: Escape = (text) => encodeURIComponent(text.toWellFormed());

/** A rule's own status, body and headers, which take the place of the standard refusal's. */
export class RefusalTemplate {
  private readonly rule: string;
  private readonly config: RefusalConfig;
  private readonly type: string;
  private readonly headers: readonly [name: string, value: string][];
  private readonly body: string | undefined;
  private readonly fillBody: (template: string, values: Values) => string;

  constructor(rule: string, config: RefusalConfig) {
    const { body } = config;
    const headers = Object.entries(config.headers ?? {});
    const isType = ([name]: [string, string]): boolean => name.toLowerCase() === 'content-type';
    this.rule = rule;
    this.config = config;
    this.type = headers.find(isType)?.[1] ?? typeOf(body);
    this.headers = headers.filter((header) => !isType(header));
    this.body = typeof body === 'object' ? toJsonTemplate(body) : body;
    const escapeText = /html|xml/i.test(this.type) ? escapeMarkup : String;
    const isJson = typeof body === 'object' || /json/i.test(this.type);
    this.fillBody = isJson ? fillJson : (template, values) => fill(template, values, escapeText);
  }

  /** Returns the refusal to send in place of `standard`, and sets the rule's own among `headers`. */
  apply(standard: HttpRefusal, headers: string[], caller: Caller | undefined, decision?: Decision): HttpRefusal {
    const values: Record<(typeof PLACEHOLDER_NAMES)[number], Values[string]> = {
      error: standard.error,
      message: standard.message,
      retryAfter: finite(wholeSeconds(standard.retryAfterMs)),
      limit: finite(decision?.limit),
      remaining: finite(decision?.remaining),
      reset: finite(decision && wholeSeconds(decision.resetMs)),
      rule: this.rule,
      limitName: decision?.limitName,
      caller: caller?.name,
      tier: caller?.tier,
    };
    for (const [name, template] of this.headers) {
      const at = headers.findIndex((other, index) => index % 2 === 0 && other.toLowerCase() === name.toLowerCase());
      if (at >= 0) headers.splice(at, 2);
      headers.push(name, fill(template, values, escapeHeader));
    }
    const { status = standard.status } = this.config;
    const filled = this.body === undefined ? standard.body : this.fillBody(this.body, values);
    return { ...standard, status, body: filled, type: this.type, standard };
  }
}

function typeOf(body: RefusalConfig['body']): string {
  if (typeof body !== 'string' || /^\s*(?:\{\s*"|\[\s*[{"])/.test(body)) return 'application/json';
  return `text/${/^\s*</.test(body) ? 'html' : 'plain'}; charset=utf-8`;
}

function finite(value: number | undefined): number | undefined {
  return value === Infinity ? undefined : value;
}

function fill(template: string, values: Values, escapeText: Escape): string {
  return template.replace(PLACEHOLDER, (_written, name: string) => escapeText(`${values[name] ?? ''}`));
}

/** A placeholder that stands outside the JSON's strings becomes a whole value: a number, a string or null. */
function fillJson(template: string, values: Values): string {
  return template.replace(/"(?:\\.|[^"\\])*"|\{(\w+)\}/g, (written, name?: string) =>
    name ? JSON.stringify(values[name] ?? null) : fill(written, values, escapeJson),
  );
}

/** Writes a mapping as JSON text. A value that is one placeholder and nothing else loses its quotes, to keep its type. */
function toJsonTemplate(body: object): string {
  return JSON.stringify(body).replace(
    /"(\{[a-z]+\})"(?!:)|"(?:\\.|[^"\\])*"/gi,
    (string, placeholder?: string) => placeholder ?? string,
  );
}
