// Loaded before the command, to say what it used.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) process.on('exit', () => process.stderr.write(JSON.stringify(process.resourceUsage())));
