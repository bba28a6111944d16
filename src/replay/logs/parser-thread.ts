import { parentPort, workerData } from 'node:worker_threads';
import { pieceParser } from './piece-parser.js';

const parse = pieceParser(workerData);
parentPort?.on('message', (piece: Uint8Array) => parentPort?.postMessage(parse(piece)));
