import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { PS, start, until } from '../test/support/processes.js';
import { TOKEN, WORKERS } from './soak-policy.js';

const PROBE = new URL('soak-probe.js', import.meta.url).href;

/** A program under soak, with its workers if it has any. */
export class Subject {
  /** By listener. */
  urls = {};
  stderr = '';
  #reloads = [];

  constructor(name, folder) {
    this.name = name;
    this.folder = folder;
    this.file = join(folder, `${name}.yaml`);
  }

  async start(args, policy) {
    this.#write(policy);
    const options = { env: { SOAK_FOLDER: this.folder }, stdio: ['ignore', 'pipe', 'pipe'] };
    this.child = start(process.execPath, ['--expose-gc', '--import', PROBE, ...args, this.file], options);
    this.child.stderr.on('data', (text) => {
      this.stderr += text;
    });
    createInterface(this.child.stdout).on('line', (line) => {
      const { listener, url, msg = '' } = JSON.parse(line);
      if (listener !== undefined) this.urls[listener] = url;
      if (msg.startsWith('The policy was')) this.#reloads.push(!msg.includes('not reloaded'));
    });
    await until(() => this.urls.admin ?? Promise.reject(this.stderr), `${this.name} to listen`);
    [this.elder] = await this.workers();
  }

  /** Resolves to whether the policy was put in force. */
  async reload(policy) {
    this.#write(policy);
    await until(() => this.#reloads.length > 0, `${this.name} to reload`);
    return this.#reloads.shift();
  }

  async workers() {
    const rows = (await promisify(execFile)(PS, ['-A', '-o', 'pid=,ppid='])).stdout.trim().split('\n');
    const pairs = rows.map((row) => row.trim().split(/\s+/).map(Number));
    return pairs.filter(([, parent]) => parent === this.child.pid).map(([pid]) => pid);
  }

  /** Never the elder, whose memory would otherwise have no time to grow. Resolves once it is replaced. */
  async killWorker() {
    const victim = (await this.workers()).find((pid) => pid !== this.elder);
    process.kill(victim, 'SIGKILL');
    await until(async () => !(await this.workers()).includes(victim), 'a worker to end');
    await until(async () => (await this.metric('workers_reporting')) === WORKERS, 'a worker to be replaced');
  }

  /** The sum over its labels. Throws if there is no such metric, so that a nought means nought. */
  async metric(name) {
    const text = await (await this.#ask('/metrics')).text();
    const values = [...text.matchAll(new RegExp(`^headgate_${name}(?:{.*})? (\\S+)$`, 'gm'))];
    return values.map(([, value]) => Number(value)).reduce((sum, value) => sum + value);
  }

  async slotsInUse() {
    const { counters } = await this.admin('/api/inspect', { rule: 'slots', key: 'global' });
    return counters[0].used;
  }

  /** Calls its admin API, with a POST if there is a body. */
  async admin(path, body) {
    const response = await this.#ask(path, body && { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${this.name} answered ${path} with ${await response.text()}`);
    return response.json();
  }

  /** What each of its processes holds, by name. */
  async census() {
    const nameOf = (pid) => (pid === this.elder ? `${this.name} worker` : `${this.name} worker ${pid}`);
    const found = {};
    const workers = (await this.workers()).map((pid) => [nameOf(pid), pid]);
    for (const [name, pid] of [[this.name, this.child.pid], ...workers]) {
      const file = join(this.folder, `${pid}.json`);
      process.kill(pid, 'SIGUSR2');
      found[name] = await until(() => JSON.parse(readFileSync(file, 'utf8')), `the census of ${name}`);
      rmSync(file);
    }
    return found;
  }

  /** Resolves to its exit status. */
  async stop() {
    const timer = setTimeout(() => this.child.kill('SIGKILL'), 10_000);
    const [[code, signal]] = await Promise.all([once(this.child, 'close'), this.child.kill('SIGTERM')]);
    clearTimeout(timer);
    return signal ?? code;
  }

  #ask(path, options) {
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json', connection: 'close' };
    return fetch(this.urls.admin + path, { ...options, headers });
  }

  #write(policy) {
    writeFileSync(`${this.file}.draft`, JSON.stringify(policy));
    renameSync(`${this.file}.draft`, this.file);
  }
}
