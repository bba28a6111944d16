import { workerData } from 'node:worker_threads';
import { answerWith } from '../thread.js';
import { PieceParser } from './piece-parser.js';

const parser = new PieceParser(workerData);
answerWith((piece: Uint8Array) => parser.parse(piece));
