import { workerData } from 'node:worker_threads';
import { type Pass, playShards } from './pass.js';
import { answerWith } from './thread.js';

answerWith(([pass, board]: [Pass, Int32Array]) => playShards(workerData, pass, board));
