import { describePolicy } from '../policy/describe.js';
import { readPolicyFile } from '../policy/read.js';

export async function checkCommand(file: string): Promise<void> {
  const policy = await readPolicyFile(file);
  console.log(`${file} is valid.\n\n${describePolicy(policy)}`);
}
