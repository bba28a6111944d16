// The built command, run as a user runs it. Whatever a test starts or writes here is gone when it ends.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { eventually } from './http.js';

const MAIN = resolve('dist/cli/main.js');

/** A folder with these files, each as text or as JSON. */
export function tempFolder(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof contents === 'string' ? contents : JSON.stringify(contents, null, 1));
  }
  return folder;
}

/** Writes YAML text, or an object as JSON, all at once. Gives the file's path. */
export function writePolicy(policy, file = join(tempFolder(), 'policy.yaml')) {
  writeFileSync(`${file}.draft`, typeof policy === 'string' ? policy : JSON.stringify(policy));
  renameSync(`${file}.draft`, file);
  return file;
}

export function start(args, env = {}) {
  const child = spawn(process.execPath, [MAIN, ...args], { env });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].on('data', (data) => {
      output[name] += data;
    });
  }
  const printed = async (pattern) => {
    await eventually(() => expect(output.stdout + output.stderr).toMatch(pattern));
    return pattern.exec(output.stdout + output.stderr)[0];
  };
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  return { child, output, printed, ended };
}

export const run = (args, env) => start(args, env).ended;

/** `headgate serve`, with its gateway on a free port. */
export async function startServing(args, env) {
  const command = start(['serve', ...args, '--listen', '127.0.0.1:0'], env);
  const urlOf = (listener) => command.printed(new RegExp(`(?<="listener":"${listener}","url":")[^"]+`));
  const count = (text) => command.output.stdout.split(text).length - 1;
  return {
    ...command,
    url: await urlOf('gateway'),
    urlOf,
    /** Makes a change, and waits for one more log line with this text. */
    async logsAfter(text, change) {
      const before = count(text);
      await change();
      await eventually(() => expect(count(text)).toBeGreaterThan(before));
    },
    stop(signal = 'SIGTERM') {
      command.child.kill(signal);
      return command.ended;
    },
  };
}
