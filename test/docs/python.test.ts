import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { findProgram } from '../../scripts/programs.js';
import { startService } from '../decision/support.js';
import { blocks } from './manual.js';

const PYTHON = findProgram('python3');

test.skipIf(!PYTHON).each(blocks('python'))("the Python at $file:$line runs on its page's policy", async (block) => {
  const policy = parse(blocks('yaml').find(({ file }) => file === block.file).code);
  const { urls } = await startService({ ...policy, api: { listen: 0 } });
  const program = `${block.code.replace(`http://${policy.api.listen}`, urls.api)}
print(headgate("reserve", rule="llm", key="acme", cost={"tokens": 60000 - used})["remaining"])`;
  const { stdout } = await promisify(execFile)(PYTHON, ['-c', program], { env: {} });
  // What it did not use came back, and what it used did not.
  expect(stdout.trim()).toBe('0');
});
