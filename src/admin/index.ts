import type { IncomingMessage, ServerResponse } from 'node:http';
import { type ClockOption, readClock, systemClock } from '../base/clock.js';
import { invalid, OptionError } from '../base/errors.js';
import { type Eventually, inBackground } from '../base/eventually.js';
import { checkFields } from '../base/options.js';
import { SOURCE_FIELDS, type Sources } from '../metrics/sources.js';
import { readToken } from '../policy/listen-schema.js';
import { adoptEarlierUsage } from '../policy/usage/earlier-usage.js';
import { performAction } from './actions.js';
import type { CallerUsageRow, CallerView } from './api.js';
import { AppTarget } from './app-target.js';
import { type AdminAuth, customAuth, tokenAuth } from './auth.js';
import { AdminHandler } from './handler.js';
import { invalidate } from './invalidate.js';
import { Poller } from './poller.js';
import { UsageExport } from './usage-export.js';

export type {
  BansView,
  CallerRequest,
  CallerUsageRow,
  CallerView,
  CounterView as Counter,
  Overview,
  PolicyView,
  QuotaRanking,
  UsagePage,
} from './api.js';

export interface AdminOptions<Request = IncomingMessage> extends Sources {
  /** Requests must send this as `Authorization: Bearer`. It needs 16 characters or more. Give this or `authorize`. */
  token?: string | undefined;
  /** This is your own check, such as of a session. Only a result of `true` lets a request in. */
  authorize?: ((request: Request) => Eventually<boolean>) | undefined;
  /** The handler is mounted here, such as `/admin`. Express and Connect need none, since they strip it. */
  path?: string | undefined;
  /** If true, limiters' keys are shown unhashed. Set it only if no key is a credential. Default false. */
  showKeys?: boolean | undefined;
  /** The default is the system clock. */
  clock?: ClockOption | undefined;
}

/** A caller's name, an API key, or the key's SHA-256 in hexadecimal. */
export type Invalidation = { caller: string } | { apiKey: string } | { sha256: string };

export interface GrantRequest {
  rule: string;
  /** This is the caller's API key, or its name. Write the name of a looked-up caller as `caller:NAME`. */
  key: string;
  /** The quota. It may be left out if the rule has only one. */
  limit?: string | undefined;
  amount: number;
  id?: string | undefined;
}

export interface Admin<Request = IncomingMessage> {
  /** Answers every request that it is given, and never rejects. */
  (request: Request, response: ServerResponse): Promise<void>;
  /** Makes `callerLookup` look a caller or a key up anew. It resolves once that holds on every instance. */
  invalidate(what: Invalidation): Promise<void>;
  /** Lists what the middleware's callers were served, in the periods that start in a month or on a day. Default: now. */
  usage(filter?: { period?: string; caller?: string; rule?: string }): Promise<CallerUsageRow[]>;
  /** Adds to a caller's allowance for this period only. It resolves to false if the `id` was granted before. */
  grant(request: GrantRequest): Promise<boolean>;
  /** Bans a caller or a key. With no `rule`, a known caller or an address is banned from every request. */
  ban(request: { rule?: string; key: string; duration: string }): Promise<CallerView>;
  unban(request: { rule?: string; key: string }): Promise<CallerView>;
  /** Clears a key's usage and bans, under one rule or all. With `limit`, it clears only that limit's usage. */
  reset(request: { rule?: string; key: string; limit?: string }): Promise<CallerView>;
  /** Stops recording. */
  close(): void;
}

/**
 * Creates a `node:http` handler for the dashboard, the admin API and `/metrics`, to mount in your app.
 *
 * @example
 * app.use('/admin', createAdmin({ middleware: { api: limit }, token: process.env.ADMIN_TOKEN }));
 */
export function createAdmin<Request extends IncomingMessage = IncomingMessage>(
  options: AdminOptions<Request>,
): Admin<Request> {
  checkFields('createAdmin()', options, [...SOURCE_FIELDS, 'token', 'authorize', 'path', 'showKeys', 'clock']);
  const { token, authorize, path = '', showKeys = false, clock: givenClock, ...sources } = options;
  const auth = readAuth(token, authorize);
  if (typeof path !== 'string' || !/^(\/[^/?#]+)*\/?$/.test(path))
    throw invalid('path', path, 'use one such as /admin');
  if (typeof showKeys !== 'boolean') throw invalid('showKeys', showKeys, 'use true or false');
  const clock = givenClock === undefined ? systemClock : readClock(givenClock);

  const target = new AppTarget(sources, showKeys, clock);
  // An export does this too, so a failure here loses nothing.
  for (const { rules } of target.ruleSets()) void inBackground(() => adoptEarlierUsage(rules));
  const poller = new Poller(target, clock);
  const handler = new AdminHandler(poller, {
    auth: () => auth,
    base: path.replace(/\/$/, ''),
    clock,
    onChange: () => {},
    onError: (error) => console.error('headgate: an admin request failed', error),
  });
  return Object.assign((request: Request, response: ServerResponse) => handler.handle(request, response), {
    invalidate: (what: Invalidation) => invalidate(target, what, clock),
    usage: (filter = {}) => new UsageExport(() => target.ruleSets()).all(filter),
    grant: async (request: GrantRequest) => (await performAction('grant', request, poller)).granted === true,
    ban: (request: unknown) => performAction('ban', request, poller),
    unban: (request: unknown) => performAction('unban', request, poller),
    reset: (request: unknown) => performAction('reset', request, poller),
    close(): void {
      void poller.close();
      target.close();
    },
  });
}

/** One of the two is required: behind a proxy, an app cannot tell local requests from those of the whole network. */
function readAuth<Request>(token: unknown, authorize: AdminOptions<Request>['authorize']): AdminAuth {
  if ((token === undefined) === (authorize === undefined))
    throw new OptionError('createAdmin() needs one of token and authorize, to tell who may see and reset callers');
  if (authorize === undefined) return tokenAuth(readToken('token', token));
  if (typeof authorize !== 'function') throw invalid('authorize', authorize, 'use a function of the request');
  return customAuth(authorize);
}
