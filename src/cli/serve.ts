import { invalid, OptionError } from '../base/errors.js';
import { readListen } from '../base/listen.js';
import { type GatewayConfig, readUpstream } from '../policy/gateway-schema.js';
import { PolicyError } from '../policy/policy-error.js';
import { readPolicyFile } from '../policy/read.js';
import { type PolicyFile, policyFile } from '../policy/schema.js';
import { createLog } from '../server/log.js';
import { serve } from '../server/serve.js';
import { stopRequested } from './signals.js';

interface ServeOptions {
  upstream?: string;
  limit?: string;
  listen?: string;
}

export async function serveCommand(file: string | undefined, options: ServeOptions): Promise<void> {
  const { upstream, limit, listen } = options;
  if (listen !== undefined) readListen('--listen', listen);
  let policy: PolicyFile;
  if (file !== undefined && upstream === undefined && limit === undefined) policy = await readPolicyFile(file);
  else if (file === undefined && upstream !== undefined && limit !== undefined)
    policy = policyFromFlags(upstream, limit);
  else throw new OptionError('give either a policy file, or both --upstream URL and --limit 100/1m');
  if (policy.gateway === undefined)
    throw PolicyError.about(file as string, 'There is nothing to serve: add a gateway section');

  const gateway: GatewayConfig = { ...policy.gateway, listen: listen ?? policy.gateway.listen };
  const log = createLog();
  const stop = stopRequested();
  const service = await serve({ ...policy, gateway }, log);
  await stop;
  log.info('Stopping');
  await service.close();
}

function policyFromFlags(upstream: string, rate: string): PolicyFile {
  const [limit, per, ...rest] = rate.split('/');
  const { data } = policyFile.safeParse({
    rules: [{ name: 'default', limit, per }],
    gateway: { routes: [{ upstream: readUpstream('--upstream', upstream) }] },
  });
  if (data === undefined || rest.length > 0)
    throw invalid('--limit', rate, 'use AMOUNT/DURATION, such as 100/1m or 5/s');
  return data;
}
