import type { JSX } from 'preact';
import { useCallback, useState } from 'preact/hooks';
import type { PolicyView } from '../src/admin/api.js';
import { moment } from './format.js';
import { ask, usePolled } from './server.js';

export function Policy({ loadedAt }: { loadedAt: number }): JSX.Element {
  const [open, setOpen] = useState(false);
  return (
    <details class="card policy" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        Policy in force <small>loaded at {moment(loadedAt)}</small>
      </summary>
      {open && <PolicyText loadedAt={loadedAt} />}
    </details>
  );
}

function PolicyText({ loadedAt }: { loadedAt: number }): JSX.Element {
  const { answer, failure } = usePolled(
    useCallback(() => ask<PolicyView>('policy'), [loadedAt]),
    false,
  );
  return <pre>{failure?.message ?? answer?.text}</pre>;
}
