import type { JSX } from 'preact';
import { useCallback, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { AdminAction, CallerRequest, CallerView, CounterView, RefusalView } from '../src/admin/api.js';
import { formatCause, formatLimit, formatTimeLeft } from '../src/admin/format.js';
import { printable } from '../src/report/printable.js';
import { callApi, usePolled } from './api-client.js';
import { Counter, type Perform } from './counter.js';
import { counted, formatMoment, timeOfDay } from './format.js';
import { PastPeriods } from './quotas.js';

const BANS = ['10 minutes', '1 hour', '1 day', '7 days'];
const MAX_REFUSALS = 3;
/** Of more counters than this, those with no usage are left out. */
const MAX_IDLE_COUNTERS = 12;
/** A report goes after this time. That of a ban stays for as long as the ban. */
const REPORT_MS = 10_000;

/** This says what the last action did. */
interface Report {
  readonly text: string;
  readonly tone: 'good' | 'warning' | 'bad';
  /** It is set after a ban or an unban. The report is hidden once this no longer holds. */
  readonly isBanned?: boolean;
}

interface CallerUsageProps {
  caller: CallerRequest;
  now: number;
  live: boolean;
  changes: number;
  onChange: () => void;
  /** It is given the key that the look-up was taken to mean. */
  onFound: (key: string) => void;
}

export function CallerUsage({ caller, now, live, changes, onChange, onFound }: CallerUsageProps): JSX.Element {
  const container = useRef<HTMLElement>(null);
  const [report, setReport] = useState<Report | undefined>(undefined);
  const { answer, failure } = usePolled(
    useCallback(() => callApi<CallerView>('inspect', caller), [caller, changes]),
    live,
  );
  useEffect(() => container.current?.focus(), []);
  useLayoutEffect(() => answer && onFound(answer.key), [answer?.key]);
  useEffect(() => {
    const timer = report?.isBanned ? undefined : setTimeout(() => setReport(undefined), REPORT_MS);
    return () => clearTimeout(timer);
  }, [report]);
  const perform: Perform = (action, request, done) =>
    callApi<CallerView>(action, request).then(
      (view) => {
        setReport(reportOf(action, request, view, done));
        onChange();
        // The button that was pressed may go, and a second Enter must not press another.
        container.current?.focus({ preventScroll: true });
      },
      ({ message }: Error) => setReport({ text: message, tone: 'bad' }),
    );
  const isCurrent = report?.isBanned === undefined || report.isBanned === (answer && isBanned(answer));
  const shown = failure ? { text: failure.message, tone: 'bad' } : isCurrent ? report : undefined;
  return (
    <section ref={container} class="caller-details" tabIndex={-1} aria-label="Usage">
      {answer && <CallerDetails view={answer} now={now} perform={perform} />}
      <p role="status" class={`note ${shown?.tone}`}>
        {printable(shown?.text ?? '')}
      </p>
    </section>
  );
}

function reportOf(action: AdminAction, { amount }: CallerRequest, view: CallerView, done: string): Report {
  const warnings = action === 'ban' ? view.warnings : [];
  const text =
    view.granted === false ? `That grant of ${amount} to ${view.key} had been made already.` : (view.message ?? done);
  return {
    text: [`${timeOfDay(Date.now())}:`, text, ...warnings].join(' '),
    tone: warnings.length > 0 ? 'warning' : 'good',
    ...((action === 'ban' || action === 'unban') && { isBanned: isBanned(view) }),
  };
}

function isBanned({ bannedEverywhereMs, counters }: CallerView): boolean {
  return bannedEverywhereMs > 0 || counters.some(({ bannedMs }) => bannedMs > 0);
}

function CallerDetails({ view, now, perform }: { view: CallerView; now: number; perform: Perform }): JSX.Element {
  const { key, counters, refusals, warnings, bannedEverywhereMs } = view;
  const [showsPast, setShowsPast] = useState(false);
  const isShown = ({ used, bannedMs }: CounterView): boolean =>
    counters.length <= MAX_IDLE_COUNTERS || used > 0 || (bannedMs > 0 && bannedEverywhereMs === 0);
  return (
    <>
      <h4>
        <bdi>{printable(key)}</bdi>
      </h4>
      {bannedEverywhereMs > 0 && (
        <p class="note bad">It is banned from every request for {formatTimeLeft(bannedEverywhereMs)}.</p>
      )}
      {warnings.map((warning) => (
        <p key={warning} class="note warning">
          {printable(warning)}
        </p>
      ))}
      {refusals.slice(0, MAX_REFUSALS).map((refusal, index) => (
        <Refused key={index} refusal={refusal} callerKey={key} />
      ))}
      {counters.filter(isShown).map((counter) => (
        <Counter
          key={`${counter.rule} ${counter.limit} ${counter.key} ${counter.tier}`}
          counter={counter}
          callerKey={key}
          perform={perform}
        />
      ))}
      {counters.some(({ granted }) => granted !== undefined) && (
        <details class="past" onToggle={({ currentTarget }) => setShowsPast(currentTarget.open)}>
          <summary>Past periods</summary>
          {showsPast && <PastPeriods callerKey={key} now={now} />}
        </details>
      )}
      {key !== 'global' && <BanForm view={view} perform={perform} />}
    </>
  );
}

function Refused({ refusal, callerKey }: { refusal: RefusalView; callerKey: string }): JSX.Element {
  const { at, count, status, route } = refusal;
  const by = formatLimit(refusal) || (route === null ? 'a gate' : `route ${route}`);
  return (
    <p class="note">
      Refused {counted(count, 'time')} by <b>{printable(by)}</b>
      {status !== null && ` with ${status}`}, last at {formatMoment(at)}: {printable(formatCause(refusal, callerKey))}.
    </p>
  );
}

function BanForm({ view, perform }: { view: CallerView; perform: Perform }): JSX.Element {
  const { key, counters, canBanEverywhere } = view;
  const [duration, setDuration] = useState(BANS[0] as string);
  const [rule, setRule] = useState('');
  const rules = new Set(counters.filter((counter) => counter.key === key).map((counter) => counter.rule));
  const name = <bdi>{printable(key)}</bdi>;
  return (
    <div class="actions">
      <select
        aria-label="Where the ban holds"
        value={rule}
        onChange={({ currentTarget }) => setRule(currentTarget.value)}
      >
        <option value="">{canBanEverywhere ? 'On every request' : 'On all its rules'}</option>
        {[...rules].map((option) => (
          <option key={option} value={option}>
            Only on {printable(option)}
          </option>
        ))}
      </select>
      <select
        aria-label="Length of the ban"
        value={duration}
        onChange={({ currentTarget }) => setDuration(currentTarget.value)}
      >
        {BANS.map((length) => (
          <option key={length}>{length}</option>
        ))}
      </select>
      <button
        type="button"
        class="danger"
        onClick={() => perform('ban', { key, rule: rule || undefined, duration }, '')}
      >
        <span>Ban {name}</span>
      </button>
      {isBanned(view) && (
        <button type="button" onClick={() => perform('unban', { key }, `The bans on ${key} are lifted.`)}>
          <span>Unban {name}</span>
        </button>
      )}
    </div>
  );
}
