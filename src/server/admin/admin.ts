import { type AdminAuth, LOOPBACK_AUTH, tokenAuth } from '../../admin/auth.js';
import { AdminHandler } from '../../admin/handler.js';
import { Poller } from '../../admin/poller.js';
import type { ServiceStatus } from '../../admin/target.js';
import { systemClock } from '../../base/clock.js';
import { inBackground } from '../../base/eventually.js';
import { readListen } from '../../base/listen.js';
import { answerHealthCheck, type Readiness, SERVER_OPTIONS } from '../health.js';
import type { Listener, LoadedPolicy, ServerContext } from '../listener.js';
import { ListenerTls } from '../listener-tls.js';
import { PortBinding } from '../port-binding.js';
import { ServerTarget } from './server-target.js';

const PAST_TENSE = {
  inspect: 'looked up',
  reset: 'reset',
  ban: 'banned',
  unban: 'unbanned',
  grant: 'granted more of a quota',
};

/** Opens the admin listener, which runs only in the primary process. It opens first and closes last. */
export function openAdmin(
  first: LoadedPolicy,
  { log, clock = systemClock }: ServerContext,
  service: ServiceStatus & Readiness,
): Listener {
  const target = new ServerTarget(first, service, clock);
  const poller = new Poller(target, clock);
  const handler = new AdminHandler(poller, {
    auth: () => authOf(target.loaded),
    base: '',
    clock,
    onChange: (action, { key, counters, granted }, { amount, id }) =>
      log.info(`A caller was ${PAST_TENSE[action]}`, {
        rules: [...new Set(counters.map(({ rule }) => rule))],
        keys: [...new Set([key, ...counters.map((counter) => counter.key)])],
        ...(action === 'grant' && { amount: granted ? amount : 0, id }),
      }),
    onError: (error) => log.warn('admin', 'An admin request failed', { err: error }),
  });
  const tls = new ListenerTls('admin', first.policy.admin?.tls);
  const listener = new PortBinding(
    tls.createHttpServer(SERVER_OPTIONS, (request, response) => {
      if (!answerHealthCheck(request, response, service)) void handler.handle(request, response);
    }),
  );
  return {
    async listen() {
      // The other listeners open after this one, so bans hold from their first request.
      await inBackground(() => poller.bans.refresh());
      return { admin: await listener.listen(readListen('admin.listen', first.policy.admin?.listen)) };
    },
    prepare(loaded) {
      const switchTls = tls.prepare(loaded.policy.admin?.tls);
      return () => {
        switchTls();
        target.loaded = loaded;
      };
    },
    async close() {
      await Promise.all([poller.close(), listener.drain()]);
    },
  };
}

function authOf({ policy }: LoadedPolicy): AdminAuth {
  return policy.admin?.token === undefined ? LOOPBACK_AUTH : tokenAuth(policy.admin.token);
}
