import type { CallerUsageRow, UsagePage } from '../admin/api.js';
import { OptionError } from '../base/errors.js';
import { csvOf } from '../report/csv.js';
import { printableJson } from '../report/printable.js';
import { textTable } from '../report/table.js';
import { type AdminFlags, callAdmin } from './admin-client.js';

const HEADINGS = ['caller', 'rule', 'limit', 'from', 'to', 'allowance', 'used', 'overage'] as const;
const AMOUNT = new Intl.NumberFormat('en', { maximumFractionDigits: 6 });

interface UsageFlags extends AdminFlags {
  period?: string;
  caller?: string;
  rule?: string;
  csv?: boolean;
}

/** Nothing is printed until every page has come, so a failure never leaves an export that looks whole. */
export async function usageCommand(options: UsageFlags): Promise<void> {
  if (options.csv && options.json) throw new OptionError('--csv and --json are two formats: choose one');
  const rows = await fetchRows(options);
  if (options.json) console.log(printableJson(rows));
  else if (options.csv)
    process.stdout.write(
      csvOf(
        HEADINGS,
        rows.map((row) => HEADINGS.map((field) => row[field])),
      ),
    );
  else if (rows.length === 0) console.log(`No usage is recorded for ${options.period ?? 'the current period'}.`);
  else console.log(textTable({ headings: HEADINGS, wordColumns: [0, 1, 2, 3, 4], rows: rows.map(cellsOf) }).join('\n'));
}

async function fetchRows(options: UsageFlags): Promise<CallerUsageRow[]> {
  const { period, caller, rule } = options;
  const pages: CallerUsageRow[][] = [];
  let query: Record<string, string | undefined> | undefined = { period, caller, rule };
  while (query !== undefined) {
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
    const page: UsagePage = await callAdmin<UsagePage>(
      `/api/usage?${new URLSearchParams(given)}`,
      undefined,
      'rows',
      options,
    );
    pages.push(page.rows);
    query = page.next === null ? undefined : { cursor: page.next };
  }
  return pages.flat();
}

function cellsOf({ caller, rule, limit, from, to, allowance, used, overage }: CallerUsageRow): string[] {
  const short = (time: string): string => time.replace(/T00:00:00\.000Z$/, '').replace(/:00\.000Z$/, 'Z');
  const amounts = [allowance, used, overage].map((amount) => (amount === null ? 'unlimited' : AMOUNT.format(amount)));
  return [caller, rule, limit, short(from), short(to), ...amounts];
}
