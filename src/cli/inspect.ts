import { type AdminOptions, askAdmin, printCounters } from './admin-client.js';

export async function inspectCommand(rule: string, key: string, options: AdminOptions): Promise<void> {
  printCounters(await askAdmin('inspect', rule, key, options), options);
}
