import type { ConfigField } from '../field.js';
import { DeferredText, withoutDefaults } from '../text-value.js';
import { fold, splitList } from './properties.js';

/** Reads a predicate or a filter, which is written either as `Name=a,b` or as `name` and `args`. */
export class SpringDefinition {
  readonly name: string;
  readonly field: ConfigField;
  readonly args: ConfigField;
  private readonly positional: readonly string[];
  private readonly textOf: (field: ConfigField) => string;

  constructor(field: ConfigField, textOf: (field: ConfigField) => string = (one) => one.knownOrWritten()) {
    this.field = field;
    this.textOf = textOf;
    const [name = '', ...rest] = textOf(field.isMapping ? field.get('name') : field).split('=');
    // If the `=` is missing, the text after the name may be a header's secret value, so it is cut off.
    this.name = name.trim().replace(/[\s:,].*/s, ' …') || field.fail('use Name=arguments, or name and args');
    this.args = field.find('args');
    const unnamed = this.args.entries().filter(([key]) => fold(key).startsWith('genkey'));
    this.positional = [...splitList(rest.join('=')), ...unnamed.map(([, arg]) => textOf(arg))];
  }

  /** Returns the same definition with `${NAME}` for each variable, in place of its value or its default. */
  withVariables(): SpringDefinition {
    return new SpringDefinition(this.field, (field) => {
      const { value } = field;
      return value instanceof DeferredText ? withoutDefaults(value.source ?? value.written) : field.knownOrWritten();
    });
  }

  /** Spring leaves a placeholder that it cannot fill as it is, and the `${name}` in a RewritePath relies on that. */
  argument(name: string, position: number): string | undefined {
    return this.textOf(this.args.get(name)) || this.positional[position];
  }

  /** Returns all of the arguments, whatever their names. */
  values(): string[] {
    const named = this.args.entries().filter(([key]) => !fold(key).startsWith('genkey'));
    return [
      ...this.positional,
      ...named.flatMap(([, arg]) => arg.list().flatMap((item) => splitList(this.textOf(item)))),
    ];
  }
}
