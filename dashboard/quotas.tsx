import type { JSX } from 'preact';
import { useCallback, useState } from 'preact/hooks';
import type { CallerUsageRow, Overview, QuotaRanking, UsagePage } from '../src/admin/api.js';
import { formatAmount, formatLimit } from '../src/admin/format.js';
import { printable } from '../src/report/printable.js';
import { callApi, SLOW_POLL_MS, usePolled } from './api-client.js';
import { formatMoment, formatShare, timeOf } from './format.js';
import { CallerLink, type Column, ListCard, type OnPick, Table } from './list-card.js';

/** By default, the record keeps this many past periods. */
const PAST_MONTHS = 13;
const NEARLY_USED_UP = 0.8;

interface QuotasProps {
  overview: Overview;
  live: boolean;
  changes: number;
  onPick: OnPick;
}

export function Quotas({ overview, live, changes, onPick }: QuotasProps): JSX.Element | null {
  const [period, setPeriod] = useState('');
  const { answer, failure } = usePolled(
    useCallback(() => callApi<QuotaRanking>(period ? `quotas?period=${period}` : 'quotas'), [period, changes]),
    live,
    SLOW_POLL_MS,
  );
  if (!answer?.hasQuotas) return null;
  const columns: Column<CallerUsageRow>[] = [
    {
      heading: 'Caller',
      cell: ({ caller, rule }) => <CallerLink name={caller} onClick={() => onPick(keyOf(caller), rule)} />,
    },
    { heading: 'Quota', cell: (row) => printable(formatLimit(row)) },
    { heading: 'Period', cell: (row) => <time>{periodOf(row)}</time> },
    { heading: 'Share used', cell: (row) => <Share row={row} /> },
    { heading: 'Served', isNumber: true, cell: servedOf },
  ];
  const choice = (
    <select aria-label="Period" value={period} onChange={({ currentTarget }) => setPeriod(currentTarget.value)}>
      <option value="">Current periods</option>
      {monthsUpTo(timeOf(overview)).map((month) => (
        <option key={month} value={month}>
          Begun in {month}
        </option>
      ))}
    </select>
  );
  const { rows, count, readAt } = answer;
  const part = count > rows.length ? `These are the highest ${rows.length} of ${formatAmount(count)}. ` : '';
  return (
    <ListCard
      title="Quotas"
      rows={failure ? [] : rows}
      empty={failure?.message ?? 'No known caller was served on a quota.'}
      controls={choice}
      note={!failure && `${part}A reset does not lower what was served. Read at ${formatMoment(readAt)}.`}
      holds
    >
      {(shown) => <Table columns={columns} rows={shown} />}
    </ListCard>
  );
}

/** Lists what one caller was served in this year's periods and in the last one's. */
export function PastPeriods({ callerKey, now }: { callerKey: string; now: number }): JSX.Element {
  const year = new Date(now).getUTCFullYear();
  const read = (period: number): Promise<UsagePage> =>
    callApi(`usage?period=${period}&caller=${encodeURIComponent(callerKey)}`);
  const { answer, failure } = usePolled(
    useCallback(() => Promise.all([year - 1, year].map(read)), [callerKey, year]),
    false,
  );
  const rows = answer?.flatMap((page) => page.rows).sort((a, b) => b.from.localeCompare(a.from));
  return (
    <div>
      {rows?.map((row, index) => (
        <div key={index} class="meter">
          <p>
            <time>{periodOf(row)}</time>
            <span>
              {printable(formatLimit(row))}: {servedOf(row)}
            </span>
          </p>
        </div>
      ))}
      <p class="note">{failure?.message ?? (rows?.length === 0 && 'There is no record of this key.')}</p>
    </div>
  );
}

/** A row has a key or a name. A name must be marked as one, since a caller of a past period may have no usage now. */
function keyOf(caller: string): string {
  return /^\w+[:#]|^global$/.test(caller) ? caller : `caller:${caller}`;
}

/** JSON has `null` for an unlimited allowance. */
function isUnlimited({ allowance }: CallerUsageRow): boolean {
  return !Number.isFinite(allowance);
}

function Share({ row }: { row: CallerUsageRow }): JSX.Element {
  if (isUnlimited(row)) return <small>unlimited</small>;
  const share = row.used / row.allowance;
  return (
    <span class={`share ${share >= 1 ? 'refused' : share >= NEARLY_USED_UP ? 'would-refuse' : 'allowed'}`}>
      <span class="bar" style={{ '--share': `${100 * share}%` }} />
      <b>{formatShare(row.used, row.allowance)}</b>
    </span>
  );
}

function servedOf(row: CallerUsageRow): string {
  const allowance = isUnlimited(row) ? '' : ` of ${formatAmount(row.allowance)}`;
  return `${formatAmount(row.used)}${allowance}${row.overage > 0 ? `, ${formatAmount(row.overage)} overage` : ''}`;
}

/** The dates are in UTC. */
function periodOf({ from, to }: CallerUsageRow): string {
  return `${from.slice(0, 10)} to ${to.slice(0, 10)}`;
}

function monthsUpTo(now: number): string[] {
  const date = new Date(now);
  return Array.from({ length: PAST_MONTHS + 1 }, (_, back) =>
    new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() - back)).toISOString().slice(0, 7),
  );
}
