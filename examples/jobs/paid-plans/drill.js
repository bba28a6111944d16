// A month in the life of an API with paid plans. Each step builds on those before it, and returns what it saw.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, atOnce, login, oneByOne } from './clients.js';
import { monthEnd } from './month-end.js';
import { PASSWORD, Site } from './site.js';

const FROZEN_MS = 10_000;

const STEPS = {
  async dryRun(site) {
    const acme = await atOnce(site.urls, 36, api('acme'));
    return { acme, wouldRefuse: await site.metric(/^headgate_rule_decisions_total.*would-refuse/) };
  },

  /** What the dry run has counted stands. */
  async enforce(site) {
    return {
      logs: await site.edit('dryRun: true', 'dryRun: false'),
      acme: await atOnce(site.urls, 3, api('acme')),
      initech: await atOnce(site.urls, 36, api('initech')),
      stranger: await atOnce(site.urls, 3, api('nobody')),
    };
  },

  async badReload(site) {
    return {
      logs: await site.edit(/(?<=acme:.*)free/, 'por'),
      alarms: await site.metric(/^headgate_policy_reload_failed/),
      acme: await atOnce(site.urls, 3, api('acme')),
    };
  },

  /** Of acme's plan, and then of the gateways themselves. */
  async upgrade(site) {
    return {
      logs: await site.edit('tier: por', 'tier: pro'),
      acme: await atOnce(site.urls, 6, api('acme')),
      exitStatuses: await site.restartGateways(),
      used: await site.command('inspect', 'acme'),
    };
  },

  async serverErrors(site) {
    const acme = await atOnce(site.urls, 12, api('acme', '/api/broken'));
    return { acme, used: await site.command('inspect', 'acme') };
  },

  async loginProtection({ urls }) {
    return {
      user: await oneByOne(urls, 9, login('192.0.2.1', PASSWORD)),
      guesser: await atOnce(urls, 12, login('192.0.2.2', 'letmein')),
      luckyGuess: await oneByOne(urls, 3, login('192.0.2.2', PASSWORD)),
      userAgain: await oneByOne(urls, 3, login('192.0.2.1', PASSWORD)),
    };
  },

  async inspectAndReset(site) {
    return {
      used: await site.command('inspect', 'initech'),
      usedAfterReset: await site.command('reset', 'initech'),
      initech: await atOnce(site.urls, 36, api('initech')),
    };
  },

  /** Each gateway passes a third of what it last saw was left, and reports that once Redis is back. */
  async redisFrozen(site) {
    const { urls, redis } = site;
    const before = await atOnce(urls, 3, api('globex'));
    redis.kill('SIGSTOP');
    const [meanwhile, logins] = await Promise.all([
      atOnce(urls, 120, api('globex'), FROZEN_MS / 150),
      atOnce(urls, 3, login('192.0.2.1', PASSWORD)),
      sleep(FROZEN_MS),
    ]);
    const away = () => site.metric(/^headgate_store_degraded/);
    const alarms = await away();
    redis.kill('SIGCONT');
    while ((await away()) > 0) await sleep(100);
    const used = await site.command('inspect', 'globex');
    return { before, meanwhile, logins, alarms, used, afterwards: await atOnce(urls, 3, api('globex')) };
  },

  monthEnd,
};

/** Yields each step's name and what it saw. `env` adds to the policy's variables. */
export async function* drill(redisProgram, env = {}) {
  const site = new Site();
  try {
    await site.start(redisProgram, env);
    for (const [name, step] of Object.entries(STEPS)) yield [name, await step(site)];
  } finally {
    await site.stop();
  }
}
