import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { CallerRequest, Overview, Ranking } from '../src/admin/api.js';
import { figure } from '../src/admin/words.js';
import { printable } from '../src/report/printable.js';
import type { Tone } from './plot.js';

const SHOWN_AT_FIRST = 5;

type OnPick = (caller: CallerRequest) => void;

export function Rankings({ overview, onPick }: { overview: Overview; onPick: OnPick }): JSX.Element {
  const { heaviest, refused, wouldRefuse } = overview.callers;
  const hasDryRun = wouldRefuse.callers.length > 0 || overview.rules.some(({ dryRun }) => dryRun);
  return (
    <>
      <Table title="Heaviest callers" tone="allowed" ranking={heaviest} onPick={onPick} />
      <Table title="Most refused" tone="refused" ranking={refused} onPick={onPick} />
      {hasDryRun && <Table title="Dry runs would refuse" tone="would-refuse" ranking={wouldRefuse} onPick={onPick} />}
    </>
  );
}

interface TableProps {
  title: string;
  tone: Tone;
  ranking: Ranking;
  onPick: OnPick;
}

function Table({ title, tone, ranking, onPick }: TableProps): JSX.Element {
  // Rows keep their places under the mouse or the focus, or a click could land on another caller.
  const [held, setHeld] = useState<Ranking | undefined>(undefined);
  const [whole, setWhole] = useState(false);
  const { callers, error } = held ?? ranking;
  const hold = (): void => setHeld(held ?? ranking);
  const release = (): void => setHeld(undefined);
  const most = callers[0]?.count ?? 1;
  return (
    <section class="card" aria-label={title}>
      <header>
        <h3>{title}</h3>
        {callers.length > SHOWN_AT_FIRST && (
          <button type="button" class="link" aria-expanded={whole} onClick={() => setWhole(!whole)}>
            {whole ? 'Fewer' : 'More'}
          </button>
        )}
      </header>
      {callers.length === 0 && <p class="empty">Nobody in this range.</p>}
      <ol
        class={`ranking ${tone}`}
        onPointerEnter={hold}
        onPointerLeave={release}
        onFocusIn={hold}
        onFocusOut={release}
      >
        {callers.slice(0, whole ? undefined : SHOWN_AT_FIRST).map(({ rule, key, count }) => (
          <li key={`${rule} ${key}`}>
            <button
              type="button"
              style={{ '--share': `${(100 * count) / most}%` }}
              onClick={() => onPick({ rule, key })}
            >
              <bdi title={printable(key)}>{printable(key)}</bdi>
              <small>{printable(rule)}</small>
              <b>{figure(count)}</b>
            </button>
          </li>
        ))}
      </ol>
      {error > 0 && <p class="note">Among so many callers, a count may be low by up to {figure(error)}.</p>}
    </section>
  );
}
