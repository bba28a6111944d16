import { setTimeout as sleep } from 'node:timers/promises';

const PAUSE_MS = 10;

/**
 * Serves the requests that have waited for one long step of a reload, before the next step begins. A single turn of the
 * event loop would not do, since a proxied request takes several.
 */
export function pauseForRequests(): Promise<void> {
  return sleep(PAUSE_MS);
}
