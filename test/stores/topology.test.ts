import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { TAGS, tagIndex } from '../../src/stores/redis/keys.js';
import { makeCertificate } from '../support/certificates.js';
import { tempFolder } from '../support/command.js';
import { freePort, until } from '../support/processes.js';
import { REDIS, startCluster, startRedis, startSentinel } from '../support/redis.js';
import { keepCalling, moveSlot, promotion } from '../support/topology.js';
import { countAllowed, forThisTest, limiterOn, openStore, PATIENT } from './support.js';

const QUOTA = { algorithm: 'quota', limit: 1e9, per: 'year' };
const KEYS = Array.from({ length: 200 }, (_, i) => `key ${i}`);
const sharing = (limiter) =>
  until(async () => (await Promise.all(KEYS.map((key) => limiter.peek(key)))).every(({ degraded }) => !degraded));

describe.skipIf(!REDIS)('under load', () => {
  it.each(['kill', 'freeze'])('follows a Sentinel failover: %s', async (fault) => {
    const { master, replica, sentinel } = forThisTest(await startSentinel());
    const { store, events } = openStore({ sentinels: [sentinel.url], master: 'main', connectTimeout: '20s' });
    const limiter = limiterOn(store, QUOTA);
    await sharing(limiter);
    await limiter.take('before', { cost: 7 });
    await until(async () => (await replica.admin.keys('*before')).length > 0);
    forThisTest(keepCalling(limiter));
    await master[fault]();
    await promotion(replica);
    await until(() => events.at(-1) === 'recovered');
    await sharing(limiter);
    expect((await limiter.usage('before')).default.used).toBe(7);
  });

  it.each(['kill', 'freeze'])('follows a Cluster failover: %s', async (fault) => {
    const { nodes, urls } = forThisTest(await startCluster({ replicas: true }));
    const { store, events } = openStore({ cluster: urls.slice(0, 3), connectTimeout: '20s' });
    const limiter = limiterOn(store, QUOTA);
    await sharing(limiter);
    forThisTest(keepCalling(limiter));
    await nodes[0][fault]();
    await promotion(nodes[3]);
    await until(() => events.at(-1) === 'recovered');
    await sharing(limiter);
    expect(events[0]).toBe('degraded');
  });

  it('loses no count while a Cluster is resharded', async () => {
    const { nodes, urls } = forThisTest(await startCluster());
    const { store, events } = openStore({ cluster: urls, ...PATIENT });
    const limiter = limiterOn(store, QUOTA);
    let calls = 0;
    const load = keepCalling(limiter, () => calls++);
    await until(() => calls > 1000);
    for (const tag of TAGS.slice(0, 5))
      await moveSlot(nodes, await nodes[0].admin.cluster('KEYSLOT', tag), nodes[0], nodes[1]);
    await load.stop();
    await until(() => events.at(-1) !== 'degraded');
    const usages = await Promise.all(KEYS.map((key) => limiter.usage(key)));
    expect(usages.reduce((sum, usage) => sum + usage.default.used, 0)).toBe(calls);
    expect(await nodes[0].admin.dbsize()).toBe(0);
  });
});

describe.skipIf(!REDIS)('on Cluster', () => {
  it('spreads its tags evenly, whatever braces users write', async () => {
    const { nodes, urls } = forThisTest(await startCluster());
    const slots = await Promise.all(TAGS.map((tag) => nodes[0].admin.cluster('KEYSLOT', tag)));
    expect(slots.map((slot) => slot >> 10)).toEqual(TAGS.map((_, i) => i));
    const limiter = limiterOn(openStore({ cluster: urls, ...PATIENT }).store, { ...QUOTA, namespace: '{x}' });
    await Promise.all(KEYS.map((key) => limiter.take(`{same}${key}`)));
    for (const { admin } of nodes) expect(await admin.dbsize()).toBeGreaterThan(40);
  });

  it('gives back on a denial in another slot, and names the longest wait', async () => {
    const { urls } = forThisTest(await startCluster());
    const limits = { org: { ...QUOTA, limit: 3 }, user: { algorithm: 'sliding-log', limit: 4, per: '1h' } };
    const limiter = limiterOn(openStore({ cluster: urls, ...PATIENT }).store, { limits });
    const keys = { org: 'acme', user: 'ann' };
    expect(tagIndex(keys.org)).not.toBe(tagIndex(keys.user));
    for (let i = 0; i < 10; i++) expect((await limiter.take(keys)).allowed).toBe(i < 3);
    expect(await limiter.usage(keys)).toMatchObject({ org: { used: 3 }, user: { used: 3 } });
    await limiter.take({ org: 'other', user: 'ann' });
    expect((await limiter.take({ org: 'third', user: 'ann' })).limitName).toBe('user');
    expect((await limiter.usage({ org: 'third' })).org.used).toBe(0);
    await limiter.reset(keys);
    expect(await countAllowed(limiter, keys, 10)).toBe(3);
  });
});

describe.skipIf(!REDIS)('access', () => {
  // The line that docs/reference/stores.md gives.
  const ACL = readFileSync(new URL('../../docs/reference/stores.md', import.meta.url), 'utf8').match(
    /^ACL SETUSER (.*)$/m,
  )[1];

  it('needs only the documented ACL, and tells of a wrong password without showing it', async () => {
    const { admin, port } = forThisTest(await startRedis());
    await admin.call('ACL', 'SETUSER', ...ACL.replace('PASSWORD', 'p@ss/word').split(' '));
    const { store, events } = openStore({ url: `redis://headgate:p%40ss%2Fword@127.0.0.1:${port}/2`, ...PATIENT });
    const limits = {
      log: { algorithm: 'sliding-log', limit: 1, per: '1h', ban: '1h' },
      slots: { algorithm: 'concurrent', limit: 1 },
    };
    const limiter = limiterOn(store, { limits });
    await (await limiter.reserve('k')).settle(2);
    expect((await limiter.reserve('k')).reason).toBe('banned');
    await limiter.reset('k');
    expect(events).toEqual([]);
    expect(await admin.info('keyspace')).toContain('db2:');

    const wrong = openStore({ url: `redis://headgate:guess@127.0.0.1:${port}`, ...PATIENT });
    expect((await limiterOn(wrong.store, QUOTA).take('k')).degraded).toBe(true);
    expect(wrong.errors[0]).toContain('WRONGPASS');
    expect(wrong.errors[0]).not.toContain('guess');
  });

  it('needs only the documented ACL on Cluster', async () => {
    const { nodes, urls } = forThisTest(await startCluster());
    for (const { admin } of nodes) await admin.call('ACL', 'SETUSER', ...ACL.split(' '), '+cluster|slots', '+asking');
    const { store } = openStore({ cluster: urls, username: 'headgate', password: 'PASSWORD', ...PATIENT });
    const decisions = await Promise.all(KEYS.map((key) => limiterOn(store, QUOTA).take(key)));
    expect(decisions.filter(({ degraded }) => degraded)).toEqual([]);
  });

  it.skipIf(!findProgram('openssl'))('speaks TLS, and trusts only whom it is told to', async () => {
    const pair = makeCertificate('test', undefined, 'IP:127.0.0.1');
    const folder = tempFolder(pair);
    const [key, cert] = [join(folder, 'key'), join(folder, 'cert')];
    const port = await freePort();
    const config = [`tls-port ${port}`, `tls-key-file ${key}`, `tls-cert-file ${cert}`, 'tls-auth-clients no'];
    forThisTest(await startRedis({ config }));
    const url = `rediss://127.0.0.1:${port}`;
    const trusting = openStore({ url, tls: { ca: pair.cert }, ...PATIENT });
    expect((await limiterOn(trusting.store, QUOTA).take('k')).degraded).toBe(false);
    const wary = openStore({ url, ...PATIENT });
    expect((await limiterOn(wary.store, QUOTA).take('k')).degraded).toBe(true);
    expect(wary.errors[0]).toMatch(/self.signed/);
  });
});
