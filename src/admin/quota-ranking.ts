import { forEachInSteps } from '../base/in-steps.js';
import { readPeriodName } from '../limiter/quotas/usage-report.js';
import type { Rule } from '../rules/rule.js';
import type { CallerUsageRow, QuotaRanking } from './api.js';
import { CostlyRead } from './costly-read.js';
import type { AdminTarget } from './target.js';
import type { UsageExport } from './usage-export.js';

const MAX_RANKED = 50;
const MAX_KEPT_PERIODS = 32;

/** Ranks callers by the share of a quota that they have used. */
export class QuotaRanker {
  private readonly usage: UsageExport;
  private readonly target: AdminTarget;
  private readonly byPeriod = new Map<string | undefined, CostlyRead<QuotaRanking>>();

  constructor(usage: UsageExport, target: AdminTarget) {
    this.usage = usage;
    this.target = target;
  }

  /** Without a period, it ranks the current ones. */
  rank(given: string | undefined): Promise<QuotaRanking> {
    const { byPeriod } = this;
    const period = readPeriodName('period', given);
    if (byPeriod.size === MAX_KEPT_PERIODS) byPeriod.clear();
    const read = byPeriod.get(period) ?? new CostlyRead(() => this.read(period));
    byPeriod.set(period, read);
    return read.get();
  }

  /** Says that an allowance has changed, so that the next ranking is read anew. */
  changed(): void {
    this.byPeriod.clear();
  }

  private async read(period: string | undefined): Promise<QuotaRanking> {
    const readAt = this.target.clock.wallNow();
    const hasQuotas = this.target.ruleSets().some(({ rules }) => rules.rules.some(hasQuota));
    const all = hasQuotas ? await this.usage.all({ period }) : [];
    let rows: CallerUsageRow[] = [];
    await forEachInSteps(all, (row) => {
      if (rows.push(row) === 10 * MAX_RANKED) rows = highest(rows);
    });
    return { rows: highest(rows), count: all.length, hasQuotas, readAt };
  }
}

function hasQuota({ tiers }: Rule): boolean {
  return tiers?.all(undefined).some(([, limits]) => limits.some(({ limit }) => limit.algorithm === 'quota')) ?? false;
}

function highest(rows: CallerUsageRow[]): CallerUsageRow[] {
  const shareOf = ({ used, allowance }: CallerUsageRow): number => used / allowance || 0;
  return rows.sort((a, b) => shareOf(b) - shareOf(a) || b.used - a.used).slice(0, MAX_RANKED);
}
