import { workerData } from 'node:worker_threads';
import { answerWith } from '../thread.js';
import { pieceParser } from './piece-parser.js';

answerWith(pieceParser(workerData));
