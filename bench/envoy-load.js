// Load for the Envoy suite. h2load can send only one message, so calls on many keys come from a client here.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { loadSync } from '@grpc/proto-loader';
import { findProgram } from '../scripts/programs.js';

const PROTO = fileURLToPath(new URL('../test/decision/rls.proto', import.meta.url));
const METHOD = loadSync(PROTO)['envoy.service.ratelimit.v3.RateLimitService'].ShouldRateLimit;
/** Envoy sends a deadline, for which a server sets a timer. This one is too long to cut a call short. */
const HEADERS = { 'content-type': 'application/grpc', te: 'trailers', 'grpc-timeout': '5000m' };
const [CONNECTIONS, STREAMS] = [4, 16];

/** A request of the domain `site`, with one descriptor for each entry, as gRPC frames it. */
export function frame(entries) {
  const descriptors = Object.entries(entries).map(([key, value]) => ({ entries: [{ key, value }] }));
  const message = METHOD.requestSerialize({ domain: 'site', descriptors });
  const head = Buffer.alloc(5);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

/** Sends one frame over and over: as fast as it is answered, or at `rate` a second. */
export function h2load(url, body, { folder, seconds, rate }) {
  const [bodyFile, logFile] = [join(folder, 'body'), join(folder, 'latencies')];
  writeFileSync(bodyFile, body);
  rmSync(logFile, { force: true });
  const pacing =
    rate === undefined ? ['-m', STREAMS] : ['-m', 1000, '--rps', rate / CONNECTIONS, '--log-file', logFile];
  const headers = Object.entries(HEADERS).flatMap(([name, value]) => ['-H', `${name}: ${value}`]);
  const args = [
    '-c',
    CONNECTIONS,
    '-D',
    `${seconds * 1000}ms`,
    '-d',
    bodyFile,
    ...pacing,
    ...headers,
    url + METHOD.path,
  ];
  const output = execFileSync(findProgram('h2load'), args.map(String), { encoding: 'utf8' });
  const [, calls, failed] = /(\d+) succeeded, (\d+) failed/.exec(output).map(Number);
  if (failed > 0 || calls === 0) throw new Error(`h2load had failures:\n${output}`);
  const lines = rate === undefined ? [] : readFileSync(logFile, 'utf8').trim().split('\n');
  const latencies = lines.map((line) => Number(line.split('\t')[2]) / 1000).sort((a, b) => a - b);
  return { calls, p99: latencies[Math.floor(latencies.length * 0.99)] };
}

/** Sends the frames in turn for so long. Resolves to how many were sent, all of which were answered OK. */
export async function sendEach(url, frames, seconds) {
  const sessions = Array.from({ length: CONNECTIONS }, () => connect(url));
  const end = performance.now() + seconds * 1000;
  let calls = 0;
  const keepCalling = async (session) => {
    do await callOnce(session, frames[calls++ % frames.length]);
    while (performance.now() < end);
  };
  try {
    await Promise.all(sessions.flatMap((session) => Array.from({ length: STREAMS }, () => keepCalling(session))));
  } finally {
    for (const session of sessions) session.on('error', () => {}).destroy();
  }
  return calls;
}

/** Resolves to the answer, if its overall code is OK. */
export async function ask(url, body) {
  const session = connect(url);
  await once(session, 'connect');
  return METHOD.responseDeserialize(await callOnce(session, body).finally(() => session.close()));
}

function callOnce(session, body) {
  return new Promise((resolve, reject) => {
    let answer;
    const stream = session.request({ ':method': 'POST', ':path': METHOD.path, ...HEADERS });
    stream.on('error', reject).on('data', (data) => {
      answer = data;
    });
    // A message starts with its overall code, in which OK is 1.
    stream.on('end', () => (answer?.[6] === 1 ? resolve(answer.subarray(5)) : reject(new Error('A call was not OK'))));
    stream.end(body);
  });
}
