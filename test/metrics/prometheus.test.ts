// A real Prometheus runs the shipped alert rules and Grafana queries, on one healthy job and several unhealthy ones.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { findProgram } from '../../scripts/programs.js';
import { createClient } from '../../src/client/index.js';
import { consume, createThrottle, monitorLag } from '../../src/consumers/sqs/index.js';
import { createGate, createLimiter } from '../../src/index.js';
import { DEFINITIONS } from '../../src/metrics/definitions.js';
import { createMetrics } from '../../src/metrics/index.js';
import { prometheusName } from '../../src/metrics/prometheus.js';
import { ANY_PORT, adminAt, parseMetrics, startGateway } from '../admin/support.js';
import { fillSqs, MOTO, range, sqsClient, startSqs } from '../consumers/brokers.js';
import { site, workersOf } from '../serve/support.js';
import { startServing, tempFolder, writePolicy } from '../support/command.js';
import { eventually, httpServer } from '../support/http.js';
import { freePort, kill, start } from '../support/processes.js';

const PROMETHEUS = findProgram('prometheus');
const ALERTS = resolve('examples/monitoring/alerts.yaml');
const { panels, templating } = JSON.parse(readFileSync('examples/monitoring/grafana-dashboard.json', 'utf8'));
const queries = panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
const alerts = parse(readFileSync(ALERTS, 'utf8')).groups.flatMap(({ rules }) => rules);

/** Each job has its `url`, and a `step` that makes a little more of its traffic. */
async function wellGateway() {
  const rules = [
    { name: 'api', limit: 1e6, per: '1s' },
    { name: 'trial', limit: 1, per: '1h', dryRun: true },
  ];
  const { admin, send } = await startGateway({ rules, gate: { concurrency: 9 } }, { clock: null });
  return { url: admin.url, step: () => send({}, 5) };
}

async function troubledGateway() {
  const rules = [{ name: 'closed', limit: 5, per: '1s', onStoreFailure: 'deny' }];
  const store = { url: `redis://127.0.0.1:${await freePort()}`, connectTimeout: '100ms' };
  const { admin, send, reload } = await startGateway({ store, rules }, { clock: null });
  await reload({ rules: 'none' });
  return { url: admin.url, step: () => send({}, 5) };
}

/** A scrape waits for a stopped worker, so one is made here, and Prometheus gets that each time. */
async function stalledWorker() {
  const policy = (await site())({ name: 'api', limit: 5, per: '1s' }, { admin: { listen: ANY_PORT } });
  const served = await startServing([writePolicy(policy), '--workers', '2']);
  const [worker] = workersOf(served.child);
  process.kill(worker, 'SIGSTOP');
  const { text } = await adminAt(await served.urlOf('admin'))
    .get('/metrics')
    .finally(() => process.kill(worker, 'SIGCONT'));
  await served.stop();
  return { url: await serveText(() => text), step() {} };
}

async function troubledApp() {
  const sqs = await startSqs();
  const client = sqsClient(sqs.port);
  const [work, backlog] = [await fillSqs(client, 'work', []), await fillSqs(client, 'backlog', range(110))];
  const handler = ({ Body }) => Body === 'good' || Promise.reject(new Error('bad'));
  const consumer = consume({
    client,
    queueUrl: work,
    handler,
    retry: { attempts: 1 },
    deadLetter() {},
    waitTime: '1s',
  });
  consumer.on('failure', () => {});
  const queues = {
    backlog: monitorLag({ client, queueUrl: backlog, interval: '200ms', consumerRate: 5, consumers: 1 }),
    absent: monitorLag({ client, queueUrl: `${backlog}-absent` }),
  };
  for (const monitor of Object.values(queues)) monitor.on('error', () => {});
  const throttle = createThrottle({ monitor: queues.backlog, high: 50, whenFull: 'reject' });
  onTestFinished(async () => {
    await Promise.all([consumer.stop(), throttle.close(), ...Object.values(queues).map((monitor) => monitor.close())]);
    client.destroy();
    await sqs.stop();
  });
  const limiter = createLimiter({ limit: 1, per: '1h' });
  const gate = createGate({ concurrency: 1, queue: 0 });
  const billing = createClient({ throttle: false, breaker: { failures: 1, interval: '1ms' } });
  await gate.acquire();
  const metrics = createMetrics();
  metrics.watch({
    ...{ limiters: { limiter }, gates: { gate }, clients: { billing } },
    ...{ consumers: { consumer }, queues, throttles: { throttle } },
  });
  const step = () =>
    Promise.allSettled([
      limiter.take('key'),
      gate.acquire({ priority: 'critical' }),
      billing.run(() => {}, { classify: () => 'failure' }),
      throttle.wait(),
      fillSqs(client, 'work', ['good', 'bad']),
      fillSqs(client, 'backlog', ['more']),
    ]);
  return { url: await serveText(metrics.text), step, metrics, consumer };
}

function serveText(text) {
  return httpServer(async (_request, response) => response.setHeader('Content-Type', 'text/plain').end(await text()));
}

async function startPrometheus(jobs) {
  const [folder, port] = [tempFolder(), await freePort()];
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [ALERTS],
    scrape_configs: Object.entries(jobs).map(([job_name, { url }]) => ({
      job_name,
      static_configs: [{ targets: [new URL(url).host] }],
    })),
  };
  writeFileSync(join(folder, 'prometheus.yml'), JSON.stringify(config));
  const child = start(PROMETHEUS, [`--web.listen-address=127.0.0.1:${port}`], { cwd: folder, stdio: 'ignore' });
  onTestFinished(() => kill(child));
  return async (path, parameters) => {
    const answer = await (
      await fetch(`http://127.0.0.1:${port}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    expect(answer).toMatchObject({ status: 'success' });
    return answer.data;
  };
}

test.skipIf(!PROMETHEUS || !MOTO)(
  'every panel has data, and every alert is raised by its trouble alone',
  { timeout: 150_000 },
  async () => {
    const [well, gateway, workers, app] = await Promise.all(
      [wellGateway, troubledGateway, stalledWorker, troubledApp].map((make) => make()),
    );
    const jobs = { well, gateway, workers, app };
    const ask = await startPrometheus(jobs);
    const check = async () => {
      await Promise.all([...Object.values(jobs).map(({ step }) => step()), sleep(100)]);
      const raised = (await ask('alerts')).alerts;
      expect(raised.map(({ labels }) => `${labels.job} ${labels.alertname}`).sort()).toEqual([
        'app HeadgateCircuitOpen',
        'app HeadgateDeadLetters',
        'app HeadgateGateSheds',
        'app HeadgateGateShedsCritical',
        'app HeadgateLagGrows',
        'app HeadgateLagUnknown',
        'gateway HeadgateRefusingWithoutStore',
        'gateway HeadgateReloadRefused',
        'gateway HeadgateRuleRefusesMany',
        'gateway HeadgateStoreAway',
        'workers HeadgateWorkerSilent',
      ]);
      expect(raised.length).toBe(alerts.length);
      expect(raised.map(({ annotations }) => annotations.summary).join()).not.toMatch(/error| {2}|^ |\{\{/);
      for (const expr of queries) {
        const query = expr.replaceAll('$job', '.*').replaceAll('$__rate_interval', '1m');
        const values = (await ask('query', { query })).result.map(({ value }) => Number(value[1]));
        expect(values.some(Number.isFinite), query).toBe(true);
      }
    };
    await vi.waitFor(check, { timeout: 100_000, interval: 1 });

    const [, selector] = /^label_values\((.+), job\)$/.exec(templating.list.at(-1).query);
    expect(await ask('label/job/values', { 'match[]': selector })).toEqual(Object.keys(jobs).sort());
    await app.consumer.stop();
    await eventually(async () => {
      const { handled, deadLettered, failed } = app.consumer.stats();
      expect(parseMetrics(await app.metrics.text())).toMatchObject({
        'consumer_messages_total{consumer="consumer",outcome="handled"}': handled,
        'consumer_process_duration_seconds_count{consumer="consumer"}': handled,
        'consumer_messages_total{consumer="consumer",outcome="dead-lettered"}': deadLettered,
        'consumer_setbacks_total{consumer="consumer",reason="failed"}': failed,
        'consumer_state{consumer="consumer",state="stopped"}': 1,
        'throttle_state{throttle="throttle",state="full"}': 1,
      });
    });
  },
);

test('the manual names every metric and every alert', () => {
  const manual = readFileSync('docs/reference/metrics.md', 'utf8');
  const names = DEFINITIONS.map((definition) => prometheusName(...definition).replace('headgate_', ''));
  expect([...names, ...alerts.map(({ alert }) => alert)].filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});
