// Paced, mixed load on an Express app and on three `headgate serve`s: one on Redis, one on its state file, and an LLM
// gateway on PostgreSQL. Each round brings reloads, killed workers and a fault of both stores, and ends with a rest, at
// which nothing may be left held.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startPostgres } from '../test/support/postgres.js';
import { startRedis } from '../test/support/redis.js';
import { checkCounts, checkGrowth, checkOutcomes, checkPace, checkSlots, GROWTH } from './soak-audit.js';
import { checkBudgets, checkExport, checkTeamOutcomes } from './soak-budgets.js';
import { ENVOY_FILE, INSTANCES, llmPolicyOf, policyOf, SLOT_TTL_MS, WORKERS } from './soak-policy.js';
import { Provider } from './soak-provider.js';
import { Subject } from './soak-subject.js';
import { Accounts, TeamTraffic } from './soak-teams.js';
import { Traffic } from './soak-traffic.js';
import { Upstreams } from './soak-upstreams.js';

const SERVE = [fileURLToPath(new URL('../dist/cli/main.js', import.meta.url)), 'serve', '--workers', `${WORKERS}`];
const APP = [fileURLToPath(new URL('soak-app.js', import.meta.url))];
const OUTAGE_MS = 3000;
/** In this time every instance finds that its store is back, and repays what it owes. */
const RECOVERY_MS = 3000;
const CALM_MS = 4000;
/** One to warm up in, and one for each other kind of fault. */
const LEAST_ROUNDS = 3;

const STORE_FAULTS = [
  async function freeze(server) {
    server.freeze();
    await sleep(OUTAGE_MS);
    server.thaw();
  },
  async function crash(server) {
    await server.kill();
    await sleep(OUTAGE_MS);
    await server.start();
  },
  (server) => server.cutConnections(),
];

/** Takes SOAK_SECONDS, by default 600, and throws if any check fails. */
export async function soak() {
  const seconds = Number(process.env.SOAK_SECONDS ?? 600);
  if (!(seconds > 0)) throw new Error(`SOAK_SECONDS is "${process.env.SOAK_SECONDS}": use a number of seconds`);
  const run = new Run();
  try {
    await run.start();
    const end = performance.now() + seconds * 1000;
    while (performance.now() < end || run.censuses.length < LEAST_ROUNDS) await run.round();
    await run.finish();
  } finally {
    await run.clear();
  }
  if (run.faults.length > 0) throw new Error(`The soak found ${run.faults.length} faults`);
  console.log('Every check held.');
}

class Run {
  folder = mkdtempSync(join(tmpdir(), 'headgate-soak-'));
  upstreams = new Upstreams();
  provider = new Provider();
  began = performance.now();
  faults = [];
  censuses = [];
  /** How many calls ended in each way, and the most that any limit let by. */
  outcomes = {};
  figures = {};
  /** The LLM gateway's calls and mishaps are kept for the whole run, which the usage export covers. */
  llm = { calls: [], kills: [], outages: [] };

  async start() {
    // With no fsync to wait for, Redis writes each change before it answers, so a crash loses none.
    this.redis = await startRedis({ config: ['appendonly yes', 'appendfsync no'] });
    this.postgres = await startPostgres();
    this.accounts = new Accounts(this.postgres);
    await this.accounts.create();
    writeFileSync(join(this.folder, 'envoy.yaml'), JSON.stringify(ENVOY_FILE));
    const upstreams = await this.upstreams.start();
    const store = { url: this.redis.url, instances: INSTANCES, timeout: '1s' };
    const llmSettings = { database: this.postgres.url, provider: await this.provider.start() };
    this.subjects = ['redis', 'embedded', 'postgres', 'express'].map((name) => new Subject(name, this.folder));
    const [shared, embedded, llmGateway, app] = this.subjects;
    this.llmGateway = llmGateway;
    this.served = new Map([
      [shared, (edition) => policyOf({ ...upstreams, store }, edition)],
      [embedded, (edition) => policyOf(upstreams, edition)],
      [llmGateway, (edition) => llmPolicyOf(llmSettings, edition)],
    ]);
    for (const [subject, policy] of this.served) await subject.start(SERVE, policy(0));
    await app.start(APP, policyOf({ upstream: upstreams.upstream, store }, 0));
    this.sites = [{ ...app.urls, ...shared.urls }, embedded.urls];
  }

  async round() {
    const number = this.censuses.length + 1;
    const teams = new TeamTraffic(this.llmGateway, this.accounts, number);
    await teams.prepare();
    const mishaps = this.#mishaps(number);
    const loads = this.sites.map((urls) => new Traffic(urls, number));
    const [{ kills, outage }] = await Promise.all([mishaps, ...[...loads, teams].map((load) => load.run(mishaps))]);
    for (const { name, child, stderr } of this.subjects) {
      if ((child.exitCode ?? child.signalCode) !== null) throw new Error(`${name} has ended: ${stderr}`);
    }
    const [shared, embedded] = this.subjects;
    this.#audit('redis', loads[0].calls, { kills: [kills.get(shared)], outages: [outage] });
    this.#audit('embedded', loads[1].calls, { kills: [kills.get(embedded)], outages: [] });
    this.#auditTeams(teams.calls, { kills: [kills.get(this.llmGateway)], outages: [outage] });
    await this.#rest();
    const heaps = Object.values(this.censuses.at(-1)).map(({ heap }) => heap.toFixed(1));
    console.log(`round ${number}, at ${this.#seconds().toFixed(0)} s: heaps of ${heaps.join(', ')} MiB`);
  }

  async finish() {
    const { rows } = await this.llmGateway.admin('/api/usage?size=50000');
    this.#fail(...checkExport(this.llm.calls, this.provider.bills, rows, this.llm, this.figures));
    const [warm, last] = [this.censuses[Math.floor(this.censuses.length / 3)], this.censuses.at(-1)];
    const held = {};
    for (const name of Object.keys(last).filter((name) => name in this.censuses[0] && name in warm)) {
      this.#fail(...checkGrowth(name, warm[name], last[name]));
      const change = (what) => [warm, last].map((census) => +census[name][what].toFixed(1)).join(' to ');
      held[name] = Object.fromEntries(Object.keys(GROWTH).map((what) => [what, change(what)]));
    }
    for (const subject of this.subjects) {
      const status = await subject.stop();
      if (status !== 0 || subject.stderr !== '') this.#fail(`${subject.name} ended with ${status}: ${subject.stderr}`);
    }
    for (const table of [this.outcomes, this.figures, held]) console.table(table);
    const { user, system } = process.cpuUsage();
    const processes = Object.values(Object.assign({}, ...this.censuses));
    const cpu = processes.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, (user + system) / 1e6);
    console.log(`The subjects and their load took ${(cpu / this.#seconds()).toFixed(2)} cores.`);
  }

  async clear() {
    for (const { child } of this.subjects ?? []) child?.kill('SIGKILL');
    this.provider.stop();
    await Promise.all([this.upstreams.stop(), this.redis?.stop(), this.postgres?.stop()]);
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** No worker is killed in an outage, since its replacement would bring one more share. */
  async #mishaps(number) {
    const kills = new Map();
    const timed = async (mishap) => {
      const from = performance.now();
      await mishap();
      return { from, to: performance.now() };
    };
    for (const subject of this.served.keys()) {
      await sleep(CALM_MS / 2);
      kills.set(subject, await timed(() => subject.killWorker()));
      if (await subject.reload({ rules: 'none' })) this.#fail(`${subject.name} took a bad policy`);
    }
    await sleep(CALM_MS);
    const fault = STORE_FAULTS[number % STORE_FAULTS.length];
    const outage = await timed(async () => {
      await Promise.all([fault(this.redis), fault(this.postgres), this.#reload(2 * number - 1)]);
      await sleep(RECOVERY_MS);
    });
    await this.#reload(2 * number);
    await sleep(CALM_MS);
    return { kills, outage };
  }

  async #reload(edition) {
    for (const [subject, policy] of this.served) {
      if (!(await subject.reload(policy(edition)))) this.#fail(`${subject.name} refused a good policy`);
    }
  }

  #audit(store, calls, spells) {
    const { figures } = this;
    const found = [checkOutcomes, checkCounts, checkSlots, checkPace].flatMap((check) => [
      ...check(calls, spells, figures),
    ]);
    this.#fail(...found.map((fault) => `on ${store}: ${fault}`));
    this.#tally(calls);
  }

  #auditTeams(calls, spells) {
    this.#fail(...checkTeamOutcomes(calls, spells), ...checkBudgets(calls, this.provider.bills, spells, this.figures));
    this.#tally(calls);
    for (const [name, items] of Object.entries({ calls, ...spells })) this.llm[name].push(...items);
  }

  #tally(calls) {
    for (const { via, outcome } of calls) {
      this.outcomes[via] ??= {};
      this.outcomes[via][outcome] = (this.outcomes[via][outcome] ?? 0) + 1;
    }
  }

  /** It is shorter than a slot's `ttl`, so that one which is merely forgotten still shows. */
  async #rest() {
    await sleep(SLOT_TTL_MS / 3);
    const expectNone = (count, what) => count === 0 || this.#fail(`at rest, ${count} ${what}`);
    for (const subject of this.subjects) {
      expectNone(await subject.slotsInUse(), `slots are held in ${subject.name}`);
      expectNone(await subject.metric('gate_in_flight'), `permits are held in ${subject.name}`);
      expectNone(await subject.metric('gate_queued'), `requests are queued in ${subject.name}`);
    }
    for (const subject of this.subjects.filter(({ name }) => name !== 'embedded')) {
      expectNone(await subject.metric('store_degraded'), `store is still unreachable from ${subject.name}`);
    }
    expectNone(await this.upstreams.openCalls(), 'upstream calls are open');
    expectNone(await this.provider.openCalls(), 'calls to the LLM provider are open');
    this.censuses.push(Object.assign({}, ...(await Promise.all(this.subjects.map((subject) => subject.census())))));
  }

  #fail(...faults) {
    for (const fault of new Set(faults)) console.log(`FAULT: ${fault}`);
    this.faults.push(...faults);
  }

  #seconds() {
    return (performance.now() - this.began) / 1000;
  }
}
