import { foldText } from '../keys/encoding.js';
import type { FieldValues } from '../request/body.js';
import type { RequestContext } from '../request/context.js';
import type { IndexKey } from './facts.js';
import { anyGlob, type TextTest } from './glob.js';

/** A condition on a query parameter or on a field of the body. */
export class FieldCondition {
  private readonly source: 'query' | 'body';
  private readonly name: string;
  private readonly foldedPatterns: readonly string[];
  private readonly test: TextTest;
  private readonly testFolded: TextTest;

  constructor(source: 'query' | 'body', name: string, patterns: readonly string[]) {
    this.source = source;
    this.name = name;
    this.test = anyGlob(patterns);
    this.foldedPatterns = patterns.map(foldText);
    this.testFolded = anyGlob(this.foldedPatterns);
  }

  indexKey(): IndexKey | undefined {
    if (this.source === 'body') return undefined;
    return {
      attribute: `query:${this.name}`,
      patterns: this.foldedPatterns,
      read: ({ context }) => this.valuesIn(context)?.map((value) => value && foldText(value)),
    };
  }

  /** A body that has not been read, or cannot be, may hold anything. */
  mayHold(context: RequestContext): boolean {
    return this.valuesIn(context)?.some((value) => value !== undefined && this.testFolded(foldText(value))) ?? true;
  }

  surelyHolds(context: RequestContext): boolean {
    return this.valuesIn(context)?.every((value) => value !== undefined && this.test(value)) ?? false;
  }

  private valuesIn(context: RequestContext): FieldValues | undefined {
    return (this.source === 'body' ? context.body : context.queryAsForm)?.valuesOf(this.name);
  }
}
