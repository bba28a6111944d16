import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram } from '../../scripts/programs.js';

export const PS = findProgram('ps');

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Polls until `probe` gives something truthy. An error counts as not yet. */
export async function until(probe, what = String(probe), patienceMs = 40_000) {
  let last;
  for (const end = Date.now() + patienceMs; Date.now() < end; await sleep(20)) {
    try {
      last = await probe();
      if (last) return last;
    } catch (error) {
      last = error;
    }
  }
  throw new Error(`Gave up waiting for ${what}; last: ${last}`);
}

export function untilListening(port, what) {
  return until(async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  }, what);
}

const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** A child that does not outlive this process. */
export function start(command, args, options = { stdio: 'ignore' }) {
  const child = spawn(command, args, options);
  running.add(child);
  child.on('exit', () => running.delete(child));
  return child;
}

export async function kill(child) {
  if (running.has(child)) await Promise.all([once(child, 'exit'), child.kill('SIGKILL')]);
}
