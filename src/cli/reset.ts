import { type AdminOptions, askAdmin, printCounters } from './admin-client.js';

export async function resetCommand(rule: string, key: string, options: AdminOptions): Promise<void> {
  const view = await askAdmin('reset', rule, key, options);
  if (!options.json) console.log('Usage and bans are forgotten. The caller now stands at:\n');
  printCounters(view, options);
}
