import { OptionError } from '../base/errors.js';
import { memoized } from '../base/memo.js';
import { pause } from '../base/next-task.js';
import { sortInSteps } from '../base/sort-in-steps.js';
import { ownerOf } from '../limiter/quotas/scopes.js';
import { readPeriodName, readUsage, type UsageRecord } from '../limiter/quotas/usage-report.js';
import { displayName } from '../metrics/watchers.js';
import { adoptEarlierUsage } from '../policy/usage/earlier-usage.js';
import { namesIn, RULE_OWNER } from '../rules/rule.js';
import { exactText, mapping, readBy, text, wholeNumber } from '../rules/schema/fields.js';
import { anything } from '../rules/schema/schema.js';
import type { CallerUsageRow, UsagePage } from './api.js';
import type { NamedRules } from './target.js';

const DEFAULT_PAGE_SIZE = 5000;
const MAX_PAGE_SIZE = 50_000;
/** The pages of one export come from one reading of the store, if they are fetched within this time of each other. */
const KEEP_MS = 60_000;
const ROWS_PER_TASK = 5000;

const filterFields = {
  period: readBy(anything, readPeriodName).optional(),
  caller: exactText.optional(),
  rule: text.optional(),
};
const filterSchema = mapping(filterFields);
const pageQuery = mapping({ ...filterFields, size: wholeNumber(1, MAX_PAGE_SIZE).optional(), cursor: text.optional() });
const cursorSchema = mapping({ id: text, after: exactText, size: wholeNumber(1, MAX_PAGE_SIZE), filter: filterSchema });

interface SortedRow {
  readonly order: string;
  readonly row: CallerUsageRow;
}

/** Lists the usage records of rules, in the order of their callers' names. */
export class UsageExport {
  private readonly ruleSets: () => readonly NamedRules[];
  private latest: { id: string; rows: readonly SortedRow[]; expiry: NodeJS.Timeout } | undefined = undefined;

  constructor(ruleSets: () => readonly NamedRules[]) {
    this.ruleSets = ruleSets;
  }

  async all(filter: unknown): Promise<CallerUsageRow[]> {
    return (await this.read(filter)).map(({ row }) => row);
  }

  /** A cursor names the last row that was sent, so another instance, or this one much later, can go on from it too. */
  async page(query: URLSearchParams): Promise<UsagePage> {
    const { cursor, size: givenSize = DEFAULT_PAGE_SIZE, ...given } = pageQuery.parse(Object.fromEntries(query));
    const { id, after, size, filter } =
      cursor === undefined
        ? { id: crypto.randomUUID(), after: '', size: givenSize, filter: given }
        : readCursor(cursor);
    const rows = this.latest?.id === id ? this.latest.rows : await this.read(filter);
    const start = firstAfter(rows, after);
    const page = rows.slice(start, start + size);
    const hasMore = start + size < rows.length;
    if (hasMore || this.latest?.id === id) this.keep(id, hasMore ? rows : undefined);
    const next = hasMore
      ? Buffer.from(JSON.stringify({ id, after: page.at(-1)?.order, size, filter })).toString('base64url')
      : null;
    return { rows: page.map(({ row }) => row), next };
  }

  private keep(id: string, rows: readonly SortedRow[] | undefined): void {
    clearTimeout(this.latest?.expiry);
    this.latest = rows && { id, rows, expiry: setTimeout(() => this.keep(id, undefined), KEEP_MS).unref() };
  }

  private async read(given: unknown): Promise<SortedRow[]> {
    const filter = filterSchema.parse(given);
    const found: SortedRow[] = [];
    const sets = this.ruleSets();
    await Promise.all(sets.map(({ rules }) => adoptEarlierUsage(rules)));
    for (const onStore of groupByStore(sets)) {
      const describe = rowMaker(onStore);
      const { engine } = (onStore[0] as NamedRules).rules;
      const isUnnamed = onStore.some(({ rules }) => rules.rules.some(({ config }) => config.name === undefined));
      for (const owner of isUnnamed ? [RULE_OWNER, ''] : [RULE_OWNER]) {
        const records = await readUsage(engine, owner, filter.period as string | undefined);
        for (const [index, record] of records.entries()) {
          const row = describe(record);
          if (
            row !== undefined &&
            [undefined, row.caller, record.key].includes(filter.caller) &&
            (filter.rule ?? row.rule) === row.rule
          )
            found.push({
              row,
              order: [row.caller, row.rule, row.limit, row.from, row.to, record.quota, record.key].join('\0'),
            });
          if (index % ROWS_PER_TASK === 0) await pause();
        }
      }
    }
    return sortInSteps(found, ({ order }) => order);
  }
}

function readCursor(cursor: string): ReturnType<typeof cursorSchema.parse> {
  try {
    return cursorSchema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new OptionError('cursor is damaged: send the next of the page before, unchanged');
  }
}

function firstAfter(rows: readonly SortedRow[], after: string): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((rows[middle] as SortedRow).order > after) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Returns the function that names a record's caller, rule and limit. It leaves out the records of unnamed limiters. */
function rowMaker(sets: readonly NamedRules[]): (record: UsageRecord) => CallerUsageRow | undefined {
  const ownersByPath = new Map(sets.flatMap((set) => set.rules.rules.map((rule) => [rule.scope, set])));
  const describeQuota = memoized((quota) => {
    const set = ownersByPath.get(quota.split('/', 2).join('/'));
    if (set === undefined && ownerOf(quota) !== RULE_OWNER) return null;
    const names = namesIn(quota);
    const rule = set === undefined ? names.rule : displayName(set.name, names.rule);
    return { rule, limit: displayName(rule, names.limit), callers: (set ?? (sets[0] as NamedRules)).rules.callers };
  });
  const dates = new Map<number, string>();
  const dateOf = (time: number): string =>
    dates.get(time) ?? (dates.set(time, new Date(time).toISOString()).get(time) as string);
  return ({ quota, key, from, to, allowance, used, overage }) => {
    const names = describeQuota(quota);
    if (names === null) return undefined;
    return {
      caller: names.callers.nameOf(key),
      rule: names.rule,
      limit: names.limit,
      from: dateOf(from),
      to: dateOf(to),
      allowance,
      used,
      overage,
    };
  };
}

function groupByStore(sets: readonly NamedRules[]): NamedRules[][] {
  const stores = new Set(sets.map(({ rules }) => rules.engine.store));
  return [...stores].map((store) => sets.filter(({ rules }) => rules.engine.store === store));
}
