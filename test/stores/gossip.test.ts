import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { manualClock } from '../../src/index.js';
import { gossipStore } from '../../src/stores/gossip/index.js';
import { freePort, until } from '../support/processes.js';
import { countAllowed, forThisTest, limiterOn } from './support.js';

const secret = 'a secret that only tests know';
const START = Date.UTC(2027, 0, 1);
const LIMITS = ['token-bucket', 'fixed-window', 'sliding-counter'].map((algorithm) => ({
  algorithm,
  limit: 100,
  per: '1m',
}));
const [BUCKET, WINDOW] = LIMITS;
const address = async () => `127.0.0.1:${await freePort()}`;
const used = async (limiter, key = 'k') => (await limiter.usage(key)).default.used;
const reaches = (limiter, amount, key = 'k') =>
  until(async () => (await used(limiter, key)) === amount, `a usage of ${amount}`);

function join(listen, peers, options, more = {}) {
  const store = forThisTest(gossipStore({ listen, peers, secret, interval: '10ms', ...more }));
  const events = [];
  for (const name of ['degraded', 'recovered']) store.on(name, () => events.push(name));
  return Object.assign(limiterOn(store, options), { leave: () => store.close(), storeEvents: events });
}

async function fleet(count, options) {
  const peers = await Promise.all(Array.from({ length: count }, address));
  const clock = manualClock(START);
  return { peers, clock, limiters: peers.map((listen) => join(listen, peers, { ...options, clock })) };
}

/** Stands between a sender and `target`. `carry` is given each datagram, and the means to deliver one. */
async function startMeddler(target, carry) {
  const socket = forThisTest(createSocket('udp4').bind(0, '127.0.0.1'));
  await once(socket, 'listening');
  socket.on('message', (datagram) =>
    carry(datagram, (bytes) => socket.send(bytes, Number(target.split(':')[1]), '127.0.0.1')),
  );
  return `127.0.0.1:${socket.address().port}`;
}

/** Returns once `to` has had all that `from` sent before. */
async function flush(from, to) {
  const key = crypto.randomUUID();
  await from.take(key);
  await until(async () => (await used(to, key)) > 0);
}

describe.each(LIMITS)('gossip on $algorithm', (options) => {
  it('adds up what every instance admits and gives back', async () => {
    const {
      limiters: [a, b, c],
    } = await fleet(3, options);
    await Promise.all([flush(a, b), flush(b, c), flush(c, a)]);
    await countAllowed(a, 'k', 30);
    const held = await b.reserve('k', { cost: 25 });
    await reaches(c, 55);
    await reaches(b, 55);
    await held.settle(5);
    await reaches(c, 35);
    expect(await countAllowed(c, 'k', 100)).toBe(65);
    await reaches(a, 100);
    expect(a.takeSync('k').allowed).toBe(false);
  });

  it('catches a restarted peer up, on its own former calls too', async () => {
    const {
      peers,
      clock,
      limiters: [a, b],
    } = await fleet(2, options);
    await flush(a, b);
    await countAllowed(a, 'k', 10);
    await countAllowed(b, 'k', 30);
    await reaches(a, 40);
    await b.leave();
    const reborn = join(peers[1], peers, { ...options, clock });
    await reaches(reborn, 40);
    await flush(reborn, a);
    expect(await used(a)).toBe(40);
  });

  it('takes no harm from lost, repeated, reordered or altered messages', async () => {
    const [first, second] = [await address(), await address()];
    const seen = [];
    const meddler = await startMeddler(second, (datagram, deliver) => {
      const count = seen.push(datagram);
      if (count % 3 === 0) for (const bytes of [datagram, datagram, seen[count - 2], seen[0]]) deliver(bytes);
      for (const junk of [
        datagram.subarray(1),
        Buffer.from(datagram).fill(7, 20, 21),
        Buffer.alloc(0),
        Buffer.from('{}'),
      ]) {
        if (!junk.equals(datagram)) deliver(junk);
      }
    });
    const clock = manualClock(START);
    const b = join(second, [], { ...options, clock });
    const a = join(first, [meddler], { ...options, clock });
    for (let i = 0; i < 10; i++) {
      await countAllowed(a, 'k', 4);
      const count = seen.length;
      await until(() => seen.length > count);
    }
    await reaches(b, 40);
    await flush(a, b);
    expect(await used(b)).toBe(40);
    expect(Buffer.concat(seen).includes('test/default')).toBe(false);
  });
});

describe('gossip', () => {
  it('owes no more after a partition than the peer still sees in use', async () => {
    const [first, second] = [await address(), await address()];
    let open = true;
    const meddler = await startMeddler(second, (datagram, deliver) => open && deliver(datagram));
    const clock = manualClock(START);
    const b = join(second, [], { ...BUCKET, clock });
    const a = join(first, [meddler], { ...BUCKET, clock });
    await a.take('k');
    await reaches(b, 1);
    open = false;
    for (let minute = 0; minute < 20; minute++) {
      await clock.advance('1m');
      await countAllowed(a, 'k', 60);
    }
    open = true;
    await until(async () => (await used(b)) > 0);
    expect(await used(b)).toBeCloseTo(60, 0);
  });

  it('counts calls that the bucket of their own instance has refilled already', async () => {
    const peers = [await address(), await address()];
    const clock = manualClock(START);
    const [a, b] = peers.map((listen) => join(listen, peers, { limit: 100, per: '1s', clock }, { interval: '500ms' }));
    await flush(a, b);
    await countAllowed(a, 'k', 5);
    await clock.advance('50ms');
    await reaches(b, 5);
  });

  it('counts a window once when clocks differ', async () => {
    const peers = [await address(), await address()];
    const clocks = [manualClock(START + 65_000), manualClock(START + 55_000)];
    const [ahead, behind] = peers.map((listen, i) => join(listen, peers, { ...WINDOW, clock: clocks[i] }));
    await countAllowed(ahead, 'k', 100);
    await clocks[1].advance('10s');
    await reaches(behind, 100);
  });

  it('carries blocks and resets to every instance', async () => {
    const {
      limiters: [a, b],
    } = await fleet(2, BUCKET);
    await countAllowed(b, 'k', 50);
    await a.block('k', '1h');
    await until(async () => (await b.peek('k')).reason === 'banned');
    await a.reset('k');
    await until(async () => (await b.peek('k')).allowed);
    await b.take('k');
    await reaches(a, 1);
    expect(await used(b)).toBe(1);
  });

  it('carries many keys and long ones, to peers known by name', async () => {
    const ports = [await freePort(), await freePort()];
    const clock = manualClock(START);
    const [a, b] = ports.map((port) =>
      join(
        `${port}`,
        ports.map((peer) => `localhost:${peer}`),
        { ...BUCKET, clock },
      ),
    );
    const keys = [...Array.from({ length: 5000 }, (_, i) => `key ${i}`), 'é'.repeat(4096), '\ud800'];
    for (const key of keys) a.takeSync(key);
    for (const key of keys) await reaches(b, 1, key);
  });

  it('does not count a key again when its table has overflowed', async () => {
    const peers = [await address(), await address()];
    const clock = manualClock(START);
    const [a, b] = peers.map((listen) => join(listen, peers, { ...WINDOW, clock }, { maxKeys: 64 }));
    await flush(a, b);
    await countAllowed(a, 'k', 40);
    await reaches(b, 40);
    for (let i = 0; i < 70; i++) await b.take(`${i}`);
    await a.take('k');
    await until(async () => (await used(b)) > 40);
    expect(await used(b)).toBe(41);
  });

  it('ignores a peer with another secret, and says that it hears nobody', async () => {
    const peers = [await address(), await address()];
    const a = join(peers[0], peers, BUCKET, { secret: 'not the secret of the others' });
    const b = join(peers[1], peers, BUCKET);
    await countAllowed(a, 'k', 50);
    await until(() => b.storeEvents.length > 0);
    expect([b.storeEvents, await used(b)]).toEqual([['degraded'], 0]);
  });

  it('refuses what it cannot honour, at construction', async () => {
    const listen = await address();
    const store = forThisTest(gossipStore({ listen, peers: [], secret }));
    expect(() => limiterOn(store, { algorithm: 'quota', limit: 5, per: 'day' })).toThrow(
      /"quota": a gossip store cannot/,
    );
    expect(() => limiterOn(store, { algorithm: 'concurrent', limit: 5 })).toThrow(
      /"concurrent": a gossip store cannot/,
    );
    expect(() => limiterOn(store, { ...BUCKET, ban: '1h' })).toThrow(/ban of the limit default/);
    expect(() => gossipStore({ listen, peers: [], secret: 'short' })).toThrow(/^secret is missing or too short/);
    expect(() => gossipStore({ listen, peers: ['nowhere'], secret })).toThrow(/peers\[0\] is "nowhere"/);
  });
});
