import { invalid, OptionError } from '../base/errors.js';
import { readListen } from '../base/listen.js';
import { PolicyError } from '../policy/policy-error.js';
import { type PolicyFile, policyFile } from '../policy/schema.js';
import { kindOf } from '../policy/store-schema.js';
import { readUpstream } from '../policy/upstream-schema.js';
import { LISTENER_SECTIONS, listenersIn } from '../server/listener-sections.js';
import { createLog } from '../server/log.js';
import { PolicySource } from '../server/policy-source.js';
import { serve } from '../server/serve.js';
import { tuneV8 } from '../server/tune-v8.js';
import { stopRequested } from './signals.js';

const MAX_WORKERS = 256;

interface ServeFlags {
  upstream?: string;
  limit?: string;
  listen?: string;
  workers: string;
  /** This is false with `--no-state`. */
  state?: string | false;
}

export async function serveCommand(file: string | undefined, options: ServeFlags): Promise<void> {
  tuneV8();
  // Without a handler, SIGHUP would end the process while it starts. The file watch sees any change made meanwhile.
  process.on('SIGHUP', () => {});
  const { upstream, limit, listen, state } = options;
  const workers = readWorkers(options.workers);
  if (listen !== undefined) readListen('--listen', listen);
  const flagsGiven = [upstream, limit].filter((flag) => flag !== undefined).length;
  if (flagsGiven !== (file === undefined ? 2 : 0)) {
    throw new OptionError('give either a policy file, or both --upstream URL and --limit 100/1m');
  }
  const source = file === undefined ? undefined : new PolicySource(file);
  const policy = withListenAddress(
    listen,
    (await source?.read()) ?? policyFromFlags(upstream as string, limit as string),
  );
  if (listenersIn(policy).length === 0) {
    throw PolicyError.about(
      file as string,
      `There is nothing to serve: add a section such as ${Object.keys(LISTENER_SECTIONS).join(', ')}`,
    );
  }
  if (typeof state === 'string' && kindOf(policy.store) === 'gossip') {
    throw new OptionError('--state has no effect on a gossip store, whose peers keep the counts');
  }

  const log = createLog();
  const stop = stopRequested();
  const stateFile = state === false ? undefined : (state ?? `${file ?? 'headgate'}.state`);
  const starting = serve(policy, log, undefined, { workers, stateFile });
  const reload = async (): Promise<void> => {
    const service = await starting.catch(() => undefined);
    if (source !== undefined) await service?.reload(async () => withListenAddress(listen, await source.reread()));
  };
  process.on('SIGHUP', reload);
  const service = await starting;
  const stopWatching = source?.watch(reload);
  await stop;
  stopWatching?.();
  log.info('Stopping');
  await service.close();
}

function readWorkers(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_WORKERS) return Number(text);
  throw invalid('--workers', text, `use a whole number from 1 to ${MAX_WORKERS}`);
}

function withListenAddress(listen: string | undefined, policy: PolicyFile): PolicyFile {
  if (listen === undefined) return policy;
  if (policy.gateway === undefined) throw new OptionError('--listen is for a gateway, and this policy has none');
  return { ...policy, gateway: { ...policy.gateway, listen } };
}

function policyFromFlags(upstream: string, rate: string): PolicyFile {
  const [limit, per, ...rest] = rate.split('/');
  readUpstream('--upstream', upstream);
  const { data } = policyFile.safeParse({
    rules: [{ name: 'default', limit, per }],
    gateway: { routes: [{ upstream }] },
  });
  if (data === undefined || rest.length > 0)
    throw invalid('--limit', rate, 'use AMOUNT/DURATION, such as 100/1m or 5/s');
  return data;
}
