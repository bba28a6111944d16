import type { ConfigField } from './field.js';
import { concat, DeferredText, type FilledVariable, literalTextOf, policyText, type TextValue } from './text-value.js';

/** A shorter word of a variable's value may be in a path by chance. */
const WORD = /\w{4,}/g;

interface PathVariable extends FilledVariable {
  readonly field: ConfigField;
}

type PathPart = string | PathVariable;

/**
 * Puts variables back into the paths that were worked out from their values. The import needs those values to order
 * and compare routes, but a path can hold a secret, as a webhook's often does.
 */
export class PathVariables {
  private readonly variables: PathVariable[] = [];
  /** This is the text around the variables, as the file has it. */
  private literal = '';

  /** Adds the text that a path is made from. */
  add(field: ConfigField, settings: readonly TextValue[] = field.settings()): void {
    for (const setting of settings) {
      this.literal += ` ${literalTextOf(setting)}`;
      if (setting instanceof DeferredText) this.variables.push(...setting.variables.map((one) => ({ ...one, field })));
    }
  }

  /** Throws if the path would still show a part of a value from the environment. */
  restore(path: string): TextValue {
    const parts = this.split(path);
    const rest = parts.filter((part) => typeof part === 'string');
    for (const { value, isFromEnvironment, field } of this.variables) {
      const isShown = (word: string): boolean => !this.literal.includes(word) && rest.some((one) => one.includes(word));
      if (isFromEnvironment && value.match(WORD)?.some(isShown))
        field.fail(
          'a policy cannot keep this variable in a path, and its value may be a secret; write the value itself',
        );
    }
    for (const part of parts) {
      if (typeof part !== 'string' && part.isFromEnvironment) part.field.noteVariables(part.source);
    }
    return concat(...parts.map((part) => (typeof part === 'string' ? part : policyText(part.source))));
  }

  /** Returns a message with each variable in place of its value. */
  conceal(message: string): string {
    return this.split(message)
      .map((part) => (typeof part === 'string' ? part : part.isFromEnvironment ? part.source : part.value))
      .join('');
  }

  private split(text: string): PathPart[] {
    // A prefix loses its final slash. A value that the file also spells out is no secret, and would be found twice.
    const spellings = this.variables
      .flatMap((one) => [one, { ...one, value: one.value.replace(/\/$/, '') }])
      .filter(({ value }) => !this.literal.includes(value))
      .sort((a, b) => b.value.length - a.value.length);
    return spellings.reduce<PathPart[]>(
      (parts, one) =>
        parts.flatMap((part) =>
          typeof part === 'string'
            ? part.split(one.value).flatMap((piece, at) => (at === 0 ? [piece] : [one, piece]))
            : [part],
        ),
      [text],
    );
  }
}
