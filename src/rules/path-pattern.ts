import { unescape as percentDecode } from 'node:querystring';
import { invalid } from '../base/errors.js';
import { glob } from './glob.js';
import type { Segments } from './path.js';

const PARAMETER = /^(?::([\w-]+)|\{([\w-]+)\})$/;
/** Other routers' patterns, such as `:name.json`, `{path+}` and `(.*)`, which here would never match. */
const FOREIGN_SYNTAX = /^:|[{}]|\(\.[*+]\)/;

/** Such as `/users/:id/**`. `*` matches within a segment, and `**` any number of segments. Case does not count. */
export class PathPattern {
  /** The segments before any `**`, in lower case and up to the first `*` in each. A parameter is `*`. */
  readonly steps: readonly string[];
  /** Whether it has `**`. */
  readonly hasGap: boolean;
  /** Whether those two say all that there is to it. */
  readonly isSimple: boolean;
  /** Where each parameter is; negative from the end. */
  readonly parameters = new Map<string, number>();
  private readonly tests: readonly ((segment: string) => boolean)[];
  /** How many of `tests` come before `**`; -1 without one. */
  private readonly gap: number;

  constructor(field: string, text: string) {
    if (!text.startsWith('/')) throw invalid(field, text, 'start it with /, as in /api/**');
    if (/[?#]/.test(text)) throw invalid(field, text, 'a path has no query; remove the ? or # and what follows');
    const all = text.split('/').filter((segment) => segment !== '');
    this.gap = all.indexOf('**');
    const segments = all.filter((_, index) => index !== this.gap);
    if (segments.some((segment) => segment.includes('**'))) {
      throw invalid(field, text, 'use ** once at most, as a whole segment, as in /api/**');
    }
    this.tests = segments.map((segment, index) => {
      const [, colon, name = colon] = PARAMETER.exec(segment) ?? [];
      if (name !== undefined) {
        this.parameters.set(name, this.place(index, segments.length));
        return () => true;
      }
      if (FOREIGN_SYNTAX.test(segment)) {
        throw invalid(field, text, `${segment} would be taken literally; use :name, * or ** as a whole segment`);
      }
      const test = glob(fold(segment));
      // Most segments are in lower case as they come.
      return (given) => test(given) || test(given.toLowerCase());
    });
    this.hasGap = this.gap >= 0;
    this.isSimple =
      (this.gap < 0 || this.gap === segments.length) && segments.every((segment) => !/\*./s.test(fold(segment)));
    this.steps = all
      .slice(0, this.hasGap ? this.gap : undefined)
      .map((segment) => (PARAMETER.test(segment) ? '*' : fold(segment).replace(/\*.*/s, '*')));
  }

  matches(segments: Segments): boolean {
    const { tests } = this;
    if (this.gap < 0 ? segments.length !== tests.length : segments.length < tests.length) return false;
    return tests.every((test, index) => test(segments.at(this.place(index, tests.length)) as string));
  }

  private place(index: number, count: number): number {
    return this.gap >= 0 && index >= this.gap ? index - count : index;
  }
}

function fold(segment: string): string {
  return percentDecode(segment).toLowerCase();
}
