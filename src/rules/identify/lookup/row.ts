import { OptionError } from '../../../base/errors.js';
import { isRecord } from '../../../base/options.js';
import { suggest } from '../../../base/suggest.js';
import { lookedUpKey } from '../../keys/encoding.js';
import { showName } from '../../schema/problems.js';
import type { PlanNames } from '../../schema/references.js';
import { callerRow } from '../../schema/settings.js';
import { type Caller, createCaller } from '../callers.js';

const FIELDS = ['name', 'tier', 'priority', 'limits', 'anchor'];

/** Many rows may have one fault, so the `example` that names a row is given apart from the message. */
type Warn = (message: string, example?: string) => void;

/** Turns what a lookup has returned into a caller. */
export class RowReader {
  private readonly names: PlanNames;
  private readonly warn: Warn;

  constructor(names: PlanNames, warn: Warn) {
    this.names = names;
    this.warn = warn;
  }

  /** Throws an `OptionError` if the row is not a caller. What the policy has no use for is left out, with a warning. */
  read(row: unknown): Caller {
    if (Array.isArray(row)) throw new OptionError(`the key has ${row.length} rows: return one at most`);
    if (!isRecord(row)) throw new OptionError("it is not an object: return one such as { name: 'acme' }, or nothing");
    const { name, ...settings } = callerRow.parse(this.fieldsOf(row));
    const { tiers, limits } = this.names;
    const example = ` (seen in the row of ${showName(name)})`;
    if (settings.tier !== undefined && tiers.size > 0 && !tiers.has(settings.tier)) {
      const advice = suggest(settings.tier, [...tiers]);
      this.warn(
        `callerLookup gave the tier ${showName(settings.tier)}, which no rule has, so the default applies: ${advice}`,
        example,
      );
    }
    for (const limit of Object.keys(settings.limits ?? {}).filter((own) => !limits.has(own))) {
      this.warn(
        `callerLookup gave a limit ${showName(limit)}, which no rule counts by caller, so it has no effect`,
        example,
      );
    }
    return createCaller(name, lookedUpKey(name), settings);
  }

  /** Takes values as databases give them: nulls for what is unset, numbers as names, and JSON as text. */
  private fieldsOf(row: Record<string, unknown>): Record<string, unknown> {
    const fields: Record<string, unknown> = {};
    for (const [field, value] of Object.entries(row)) {
      if (!FIELDS.includes(field)) {
        this.warn(`callerLookup gave a field ${showName(field)}, which has no effect: ${suggest(field, FIELDS)}`);
      } else if (value !== null && value !== undefined && value !== '') fields[field] = plainValue(field, value);
    }
    return fields;
  }
}

function plainValue(field: string, value: unknown): unknown {
  if (typeof value === 'number' || typeof value === 'bigint') return String(value);
  if (value instanceof Date) return value.toJSON();
  if (field !== 'limits' || typeof value !== 'string') return value;
  try {
    return JSON.parse(value) ?? undefined;
  } catch {
    throw new OptionError('limits is text that is not JSON');
  }
}
