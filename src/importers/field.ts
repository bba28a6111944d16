import { invalid } from '../base/errors.js';
import { isRecord } from '../base/options.js';
import { type LocatedProblem, PolicyError } from '../policy/policy-error.js';
import { printable } from '../report/printable.js';
import { discreetFix, flag, toNumber } from '../rules/schema/fields.js';
import type { Path } from '../rules/schema/problems.js';
import { problemAt, showName } from '../rules/schema/problems.js';
import type { ImportNotes } from './notes.js';
import { DeferredText, knownText, type TextValue, variablesIn } from './text-value.js';

/** A source says which file the fields come from, and how the original program would read them. */
export interface FieldSource {
  readonly file: string;
  readonly notes: ImportNotes;
  locate(path: Path): Omit<LocatedProblem, 'message'>;
  /** Evaluates placeholders and functions. It is called only for the fields that are read. */
  interpret(value: unknown): unknown;
  /** Names that fold to the same text count as the same name. By default, names must match exactly. */
  fold?(name: string): string;
}

/** Wraps a value, possibly absent, in another program's file. It knows its line, for use in notes and errors. */
export class ConfigField {
  readonly value: unknown;
  private readonly source: FieldSource;
  private readonly path: Path;
  private readonly defaults: ConfigField | undefined;

  constructor(source: FieldSource, value: unknown, path: Path = [], defaults?: ConfigField) {
    this.source = source;
    this.value = source.interpret(value);
    this.path = path;
    this.defaults = defaults;
  }

  get isSet(): boolean {
    return this.value !== undefined && this.value !== '';
  }

  get isMapping(): boolean {
    return isRecord(this.value) && !(this.value instanceof DeferredText);
  }

  /** Returns the field at this path below this one. */
  get(...names: string[]): ConfigField {
    return names.reduce<ConfigField>((field, name) => field.child(name), this);
  }

  /** Works like `get`, but returns an unset field instead of throwing where a step of the path is not a mapping. */
  find(...names: string[]): ConfigField {
    return names.reduce<ConfigField>(
      (field, name) => (field.isMapping ? field.child(name) : field.with(undefined)),
      this,
    );
  }

  /** Returns this field with `other` as the default for whatever it lacks, at any depth. */
  or(other: ConfigField): ConfigField {
    if (!other.isSet) return this;
    return this.isSet ? new ConfigField(this.source, this.value, this.path, this.defaults?.or(other) ?? other) : other;
  }

  /** Returns a field with another value at the same place in the file. */
  with(value: unknown): ConfigField {
    return new ConfigField(this.source, value, this.path);
  }

  /** A single value counts as a list of one. */
  list(): ConfigField[] {
    if (!Array.isArray(this.value)) return this.isSet ? [this] : [];
    return this.value
      .map((item, index) => new ConfigField(this.source, item, [...this.path, index]))
      .filter((item) => item.isSet);
  }

  entries(): [name: string, field: ConfigField][] {
    return this.names().map((name) => [name, this.child(name)]);
  }

  /** Returns the field's text, which may depend on the environment. */
  setting(): TextValue | undefined {
    if (!this.isSet) return undefined;
    if (typeof this.value === 'string' || this.value instanceof DeferredText) return this.value;
    return this.fail('use text');
  }

  /** Returns every text in the field, at any depth. */
  settings(): TextValue[] {
    if (this.isMapping) return this.entries().flatMap(([, field]) => field.settings());
    return Array.isArray(this.value) ? this.list().flatMap((item) => item.settings()) : [this.setting() ?? ''];
  }

  /** Returns the field's text, or `undefined` if it is unset or cannot be known now. */
  known(): string | undefined {
    return knownText(this.setting());
  }

  /** Returns the text if it is known, and otherwise the placeholder as it was written. */
  knownOrWritten(): string {
    return this.known() ?? (this.value instanceof DeferredText ? this.value.written : '');
  }

  text(): string | undefined {
    const text = this.known();
    return text === undefined && this.value instanceof DeferredText ? this.fail(this.value.fix) : text?.trim();
  }

  texts(): string[] {
    return this.list().map((item) => item.text() as string);
  }

  number(least: number = 0): number | undefined {
    const value = toNumber(this.text());
    if (value === undefined || (typeof value === 'number' && value >= least && value <= Number.MAX_SAFE_INTEGER))
      return value;
    return this.fail(least === -Infinity ? 'use a number' : `use a number, ${least} or more`);
  }

  flag(): boolean | undefined {
    return this.isSet ? (flag.safeParse(this.text()).data ?? this.fail('use true or false')) : undefined;
  }

  choice<const Choice extends string>(choices: readonly Choice[]): Choice | undefined {
    const text = this.text()?.toLowerCase();
    if (text === undefined) return undefined;
    return choices.find((choice) => choice.toLowerCase() === text) ?? this.fail(`use one of ${choices.join(', ')}`);
  }

  /** Tells the user about something that the policy does differently from the original. */
  note(message: string): void {
    this.source.notes.add(this.source.locate(this.path).line, message);
  }

  /** Names each variable without which this text of the policy cannot be read. */
  noteVariables(source: string): void {
    for (const name of variablesIn(source)) {
      if (source.includes(`\${${name}}`)) this.note(`The policy needs the variable ${name}.`);
    }
  }

  /** Adds a note for each field of `owner` that is not in `handled`, unless it has its value from `defaults`. */
  noteUnhandled(owner: string, handled: readonly string[], defaults: Readonly<Record<string, string>> = {}): void {
    const fold = this.source.fold ?? String;
    const known = new Set(handled.map(fold));
    const defaultValues = new Map(Object.entries(defaults).map(([name, value]) => [fold(name), value]));
    for (const name of this.names().filter((name) => !known.has(fold(name)))) {
      const field = this.child(name);
      if (isEmpty(field.value) || field.value === defaultValues.get(fold(name))) continue;
      field.note(`Not carried over: ${showName(name)} of ${owner}.`);
    }
  }

  fail(fix: string): never {
    return this.throwAt(invalid('', this.value instanceof DeferredText ? this.value.written : this.value, fix).message);
  }

  private throwAt(rest: string): never {
    // The first step of a path is the index of its document, which is not shown.
    const message = this.path.length > 1 ? problemAt(this.path.slice(1), rest).message : `The document${rest}`;
    throw new PolicyError(this.source.file, [{ ...this.source.locate(this.path), message: printable(message) }]);
  }

  private names(): string[] {
    if (this.isMapping || !this.isSet) return Object.keys(this.value ?? {});
    if (this.value instanceof DeferredText) this.fail(this.value.fix);
    // Text in place of a mapping may be a credential, so the message does not quote it.
    return this.throwAt(discreetFix('use a mapping')(this.value));
  }

  private child(name: string): ConfigField {
    const { fold } = this.source;
    const record = this.isMapping ? (this.value as Record<string, unknown>) : {};
    const key = Object.hasOwn(record, name) ? name : this.names().find((other) => fold && fold(other) === fold(name));
    const own = new ConfigField(this.source, key === undefined ? undefined : record[key], [...this.path, key ?? name]);
    return this.defaults === undefined ? own : own.or(this.defaults.child(name));
  }
}

function isEmpty(value: unknown): boolean {
  return typeof value === 'object' ? Object.values(value ?? {}).every(isEmpty) : value === undefined || value === '';
}
