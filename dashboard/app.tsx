import type { JSX } from 'preact';
import { useCallback, useState } from 'preact/hooks';
import { type CallerRequest, type Overview, RANGES, type TimeRange } from '../src/admin/api.js';
import { type ApiError, callApi, token, usePolled } from './api-client.js';
import { Bans } from './bans.js';
import { RANGE_SETTINGS, timeOfDay } from './format.js';
import { Gates } from './gates.js';
import { coverageOf, Instances } from './instances.js';
import { Lookup } from './lookup.js';
import { Models } from './models.js';
import { Notices } from './notices.js';
import { Policy } from './policy.js';
import { Quotas } from './quotas.js';
import { Rankings } from './rankings.js';
import { Refusals } from './refusals.js';
import { Routes } from './routes.js';
import { SignIn } from './sign-in.js';
import { useTheme } from './theme.js';
import { Rules, Traffic } from './traffic.js';

/** Among more rules than this, a caller who is picked from a list is looked up only on the rule that lists it. */
const MAX_RULES_SEARCHED = 100;

/** Each change of token starts a new session, which keeps none of the last one's figures. */
export function App(): JSX.Element {
  const [session, setSession] = useState(0);
  return <Session key={session} onTokenChange={() => setSession(session + 1)} />;
}

function Session({ onTokenChange }: { onTokenChange: () => void }): JSX.Element {
  const [theme, toggleTheme] = useTheme();
  const [range, setRange] = useRange();
  const [live, setLive] = useState(true);
  const { answer, failure, answeredAt } = usePolled(
    useCallback(() => callApi<Overview>(`overview?range=${range}&scope=fleet`), [range]),
    live,
  );
  const locked = failure?.status === 401;
  const overview = locked ? undefined : answer;
  const signOut = (): void => {
    token.clear();
    onTokenChange();
  };
  return (
    <>
      <header class="top">
        <h1>
          <svg viewBox="0 0 24 24" aria-hidden="true">
            <rect width="24" height="24" rx="6" />
            <path d="M7 6v12M17 6v12M7 12h10" />
          </svg>
          Headgate
        </h1>
        <p>{overview && coverageOf(overview)}</p>
        <div class="controls">
          {overview && <RangeChoice range={range} onChoose={setRange} />}
          {overview && (
            <button type="button" class={live && !failure ? 'live' : ''} onClick={() => setLive(!live)}>
              {live ? 'Pause' : 'Resume'}
            </button>
          )}
          <button type="button" aria-label={`${theme === 'dark' ? 'Light' : 'Dark'} theme`} onClick={toggleTheme}>
            <svg viewBox="0 0 16 16" aria-hidden="true">
              <circle cx="8" cy="8" r="6.5" fill="none" />
              <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" />
            </svg>
          </button>
          {overview && token.get() !== null && (
            <button type="button" onClick={signOut}>
              Sign out
            </button>
          )}
        </div>
      </header>
      {!locked && <StaleBanner failure={failure} live={live} answeredAt={answeredAt} />}
      <main class={failure && overview ? 'stale' : ''}>
        {locked && <SignIn onToken={onTokenChange} />}
        {overview && <Dashboard overview={overview} live={live} isStale={failure !== undefined} />}
      </main>
    </>
  );
}

/** The range is kept in the address, so that a reload and a link keep it. */
function useRange(): [TimeRange, (range: TimeRange) => void] {
  const [range, setRange] = useState(RANGES.find((option) => `#${option}` === location.hash) ?? '2m');
  const choose = (chosen: TimeRange): void => {
    history.replaceState(null, '', `#${chosen}`);
    setRange(chosen);
  };
  return [range, choose];
}

function RangeChoice({ range, onChoose }: { range: TimeRange; onChoose: (range: TimeRange) => void }): JSX.Element {
  return (
    <fieldset class="choice" aria-label="Time range">
      {RANGES.map((option) => (
        <label key={option}>
          <input type="radio" name="range" checked={option === range} onChange={() => onChoose(option)} />
          {RANGE_SETTINGS[option].label}
        </label>
      ))}
    </fieldset>
  );
}

interface StaleBannerProps {
  failure: ApiError | undefined;
  live: boolean;
  answeredAt: number | undefined;
}

/** Stays in view for as long as the figures are not the current ones. */
function StaleBanner({ failure, live, answeredAt }: StaleBannerProps): JSX.Element {
  return (
    <div class={`contact ${failure ? 'refused' : 'neutral'}`} role="alert">
      {(failure || !live) && (
        <p>
          <b>{failure?.message ?? 'Paused.'}</b> {answeredAt && `These figures are from ${timeOfDay(answeredAt)}.`}
        </p>
      )}
    </div>
  );
}

function Dashboard({ overview, live, isStale }: { overview: Overview; live: boolean; isStale: boolean }): JSX.Element {
  const [caller, setCaller] = useState<CallerRequest | undefined>(undefined);
  // This counts the actions, so that each list that one may have changed is fetched again at once.
  const [changes, setChanges] = useState(0);
  const onChange = (): void => setChanges((count) => count + 1);
  const pick = (key: string, rule?: string | null): void =>
    setCaller({ key, rule: rule && overview.ruleNames.length > MAX_RULES_SEARCHED ? rule : undefined });
  const shared = { overview, live, changes };
  return (
    <div class="board">
      <div class="stack">
        <Notices overview={overview} isStale={isStale} onPick={pick} />
        <Traffic overview={overview} isStale={isStale} />
      </div>
      <aside class="stack" aria-label="Callers">
        <Lookup {...shared} caller={caller} onLookUp={setCaller} onChange={onChange} />
        <Bans live={live} changes={changes} onPick={pick} onChange={onChange} />
        <Rankings overview={overview} onPick={pick} />
      </aside>
      <div class="stack">
        <Routes overview={overview} />
        <Refusals refusals={overview.recentRefusals} onPick={pick} />
        <Quotas {...shared} onPick={pick} />
        <Models models={overview.models} />
        <Instances instances={overview.instances} />
        <Rules overview={overview} />
        <Gates overview={overview} />
        <Policy loadedAt={overview.loadedAt} />
      </div>
    </div>
  );
}
