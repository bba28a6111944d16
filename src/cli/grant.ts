import { printable } from '../report/printable.js';
import { type AdminFlags, actOnCaller, printCounters } from './admin-client.js';

interface GrantFlags extends AdminFlags {
  limit?: string;
  id?: string;
}

export async function grantCommand(rule: string, key: string, amount: string, options: GrantFlags): Promise<void> {
  const view = await actOnCaller('grant', rule, key, options, { limit: options.limit, amount, id: options.id });
  const result = view.granted
    ? `The allowance of ${view.key} is raised by ${amount} for this period.`
    : `${view.key} already has a grant with that id, so ${amount} is not added.`;
  if (!options.json) console.log(`${printable(result)} Its usage is now:\n`);
  printCounters(view, options);
}
