import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { readDuration } from '../base/duration.js';
import { readListen } from '../base/listen.js';
import type { GatewayConfig } from '../policy/gateway-schema.js';
import { readPolicyFile } from '../policy/read.js';
import { Listener } from '../server/listener.js';
import { serve } from '../server/serve.js';
import { stopRequested } from './signals.js';

const POLICY = fileURLToPath(new URL('../../examples/headgate.yaml', import.meta.url));
const REQUESTS_PER_SECOND = 25;
const CALLERS = [
  { label: 'free, 60/min', variable: 'HOBBY_KEY', key: 'demo-free' },
  { label: 'pro, 600/min', variable: 'ACME_KEY', key: 'demo-pro' },
  { label: 'enterprise, 6000/min', variable: 'GLOBEX_KEY', key: 'demo-enterprise' },
];

export async function demoCommand(options: { listen?: string; duration?: string }): Promise<void> {
  const { listen: address = '127.0.0.1:0', duration } = options;
  readListen('--listen', address);
  const seconds = duration === undefined ? Infinity : readDuration('--duration', duration) / 1000;
  const service = new Listener(createServer((_request, response) => response.end('{"hello":"world"}\n')));
  try {
    const env = Object.fromEntries(CALLERS.map(({ variable, key }) => [variable, key]));
    const policy = await readPolicyFile(POLICY, {
      ...env,
      UPSTREAM: await service.listen({ host: '127.0.0.1', port: 0 }),
    });
    const log = {
      info: () => {},
      error: console.error,
      warn: (_topic: string, message: string) => console.error(message),
    };
    const gateway = await serve({ ...policy, gateway: { ...(policy.gateway as GatewayConfig), listen: address } }, log);
    console.log(`A gateway on ${gateway.url} is enforcing ${POLICY}`);
    console.log(`Try it:  curl -i ${gateway.url}/api/hello\n`);
    console.log(`Three callers each send ${REQUESTS_PER_SECOND} requests a second. Ctrl-C stops.\n`);
    await sendTraffic(gateway.url, seconds).finally(gateway.close);
  } finally {
    await service.drain();
  }
}

async function sendTraffic(url: string, seconds: number): Promise<void> {
  let stopped = false;
  void stopRequested().then(() => {
    stopped = true;
  });
  printRow(
    '',
    CALLERS.map(({ label }) => label),
  );
  for (let second = 1; second <= Math.ceil(seconds) && !stopped; second++) {
    printRow(`${second}s`, await Promise.all(CALLERS.map(({ key }) => callForASecond(url, key))));
  }
}

async function callForASecond(url: string, key: string): Promise<string> {
  const calls = Array.from({ length: REQUESTS_PER_SECOND }, async (_, index) => {
    await sleep(((index + 1) * 1000) / REQUESTS_PER_SECOND);
    const response = await fetch(`${url}/api/hello`, { headers: { 'X-API-Key': key } });
    await response.arrayBuffer();
    return response.ok;
  });
  const passed = (await Promise.all(calls)).filter(Boolean).length;
  return `${String(passed).padStart(2)} pass, ${String(REQUESTS_PER_SECOND - passed).padStart(2)} refused`;
}

function printRow(first: string, cells: readonly string[]): void {
  console.log(`${first.padStart(5)}   ${cells.map((cell) => cell.padEnd(24)).join('')}`.trimEnd());
}
