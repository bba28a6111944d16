// The program of the thread that reads a policy again.
import { parentPort, workerData } from 'node:worker_threads';
import { readPolicyFile } from '../policy/read.js';
import { type Reading, StampedFiles } from './policy-source.js';

const files = new StampedFiles(workerData);
const outcome = await readPolicyFile(workerData, process.env, files).then(
  (policy) => ({ policy }),
  ({ message }: Error) => ({ error: message }),
);
parentPort?.postMessage({ ...outcome, stamps: files.stamps } satisfies Reading);
