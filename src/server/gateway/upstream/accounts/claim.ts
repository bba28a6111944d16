import { RETRY_HINT_MS } from '../../../../algorithms/charge.js';
import { andThen, type Eventually, inBackground } from '../../../../base/eventually.js';
import { type Charge, isSlot } from '../../../../limiter/charge.js';
import { isProvisional } from '../../../../limiter/unsettled.js';
import { errorResponse, type HttpRefusal, refusalFor } from '../../../../signals/refusal.js';
import type { Fields } from '../../fields.js';
import type { LlmCall } from '../../llm/call.js';
import type { AccountFault } from '../../llm/error-response.js';
import { TOO_COSTLY } from '../../refusals.js';
import type { Choice, Member } from '../balancer.js';
import type { Endpoint } from '../endpoint.js';
import { type Account, type AccountItem, isRest } from './account.js';
import type { AccountDenial, AccountWaiter } from './account-queue.js';
import type { RouteAccounts } from './route-accounts.js';

export const NO_ROOM = errorResponse(
  429,
  'upstream_limit_exceeded',
  'The service has no room for more requests at present.',
);
export const NO_USABLE_ACCOUNT = errorResponse(
  502,
  'upstream_account_unusable',
  "The provider has refused the gateway's own account. Your key and your limits are not the cause.",
);
/** A request is sent again after a 429 once for each account, and this many times more. */
const EXTRA_TRIES = 2;

/** This is what a claim needs of the forwarder that it works for. */
export interface ClaimOwner {
  /** `choice` is missing if every server has been tried. */
  onChoice(choice: Choice | undefined): void;
  refuse(refusal: HttpRefusal): void;
}

/** This is what an attempt has reserved, and where. */
interface Held {
  readonly member: Member;
  readonly account: Account;
  readonly charge: Charge<AccountItem>;
}

/** One request's claim on the accounts of its route. It finds one that has room, and settles what it reserved there. */
export class AccountClaim implements AccountWaiter {
  previous: AccountWaiter | undefined = undefined;
  next: AccountWaiter | undefined = undefined;
  readonly caller: string;
  readonly deadline: number;
  /** This is the largest part of any limit that the request takes, so that costly requests get fewer turns. */
  share = 0;
  private readonly route: RouteAccounts;
  private readonly owner: ClaimOwner;
  private readonly call: LlmCall | undefined;
  /** LLM providers limit each model apart. Their calls with no model count as one more, and other routes have none. */
  private readonly model: string | undefined;
  private readonly items = new Map<Member, readonly AccountItem[]>();
  /** It is set if the request's cost cannot be known. */
  private readonly objection: HttpRefusal | undefined = undefined;
  private tried: readonly Endpoint[] = [];
  /** These accounts have answered this request with a fault of their own. */
  private readonly unusable: Member[] = [];
  private held: Held | undefined = undefined;
  private triesLeft: number;
  private isTooCostly = false;
  private isClosed = false;

  constructor(route: RouteAccounts, owner: ClaimOwner, caller: string, call: LlmCall | undefined) {
    this.route = route;
    this.owner = owner;
    this.caller = caller;
    this.call = call;
    this.model = route.settings.config.api === undefined ? undefined : (call?.model ?? '');
    this.deadline = route.engine.clock.now() + route.settings.maxWaitMs;
    this.triesLeft = route.accounts.size + EXTRA_TRIES;
    for (const [member, account] of route.accounts) {
      const items = account.itemsFor(call, this.model);
      if (!Array.isArray(items)) this.objection = items;
      else {
        this.items.set(member, items);
        for (const { cost, limit } of items)
          if (cost <= limit.maxCost) this.share = Math.max(this.share, cost / limit.size);
      }
    }
    this.share ||= 1;
  }

  /** Looks for room on a server that is not in `tried`, and tells the owner what comes of it. */
  seek(tried: readonly Endpoint[]): void {
    this.tried = tried;
    if (this.objection !== undefined) this.owner.refuse(this.objection);
    else this.route.queue.enter(this);
  }

  attempt(): Eventually<AccountDenial | undefined> {
    try {
      const denial = this.tryNext(this.unusable, []);
      return denial instanceof Promise ? denial.catch((error) => this.fail(error)) : denial;
    } catch (error) {
      return this.fail(error);
    }
  }

  refuse(denial: AccountDenial | undefined): void {
    if (denial === undefined) this.owner.refuse(refusalFor('closed', RETRY_HINT_MS));
    else if (this.unusable.length > 0) this.owner.refuse(NO_USABLE_ACCOUNT);
    else if (this.isTooCostly) this.owner.refuse(TOO_COSTLY);
    else this.owner.refuse({ ...NO_ROOM, retryAfterMs: Math.max(1, denial.readyAt - this.route.engine.clock.now()) });
  }

  /** The account has answered 429. Returns whether the request should be sent again. */
  onRateLimited(fields: Fields): boolean {
    const isResting = this.route.rest(this.held?.account as Account, fields, this.model);
    this.settle(false);
    return isResting && --this.triesLeft > 0;
  }

  /** The account has answered that it cannot be used, so the request does not go to it again. */
  onFault(fault: AccountFault): void {
    const { member, account } = this.held as Held;
    this.unusable.push(member);
    this.route.leaveOut(account, fault, this.call?.model);
    this.settle(false);
  }

  /** Ends the latest attempt's reservation. `reported` gives the cost on a limit, if the response has named one. */
  settle(isServed: boolean, reported?: (limitName: string) => number | undefined): void {
    const { held, call } = this;
    if (held === undefined) return;
    this.held = undefined;
    const costOf = (item: AccountItem): number => {
      const { limit, cost, unit } = item;
      if (!isServed || isRest(item)) return 0;
      return unit === undefined ? (reported?.(limit.name) ?? cost) : (call as LlmCall).finalCost(unit);
    };
    void inBackground(() => held.charge.settle(costOf));
    this.route.queues.wake();
  }

  close(): void {
    this.isClosed = true;
    this.route.queue.leave(this);
  }

  /** Asks the accounts in the balancer's order. Those that are `full` have answered with `denials`. */
  private tryNext(full: Member[], denials: Charge<AccountItem>[]): Eventually<AccountDenial | undefined> {
    const { balancer, engine } = this.route;
    return andThen(balancer.pick(this.tried, full), (choice) => {
      if (this.isClosed) return undefined;
      if (choice === undefined) return denials.length > 0 ? this.combine(denials) : void this.owner.onChoice(undefined);
      return andThen(engine.charge(this.items.get(choice.member) as AccountItem[], false), (charge) => {
        const account = this.route.accounts.get(choice.member) as Account;
        if (charge.decision.allowed) return this.use(choice, account, charge);
        if (charge.decision.reason === 'banned') account.noteRest(charge.item.key, charge.decision.retryAfterMs);
        return this.isClosed ? undefined : this.tryNext([...full, choice.member], [...denials, charge]);
      });
    });
  }

  private use(choice: Choice, account: Account, charge: Charge<AccountItem>): undefined {
    this.held = { member: choice.member, account, charge };
    this.route.queue.leave(this);
    // The client may have left while the store was answering.
    if (this.isClosed) this.settle(false);
    else this.owner.onChoice(choice);
  }

  private combine(denials: readonly Charge<AccountItem>[]): AccountDenial {
    const waitMs = Math.min(...denials.map(({ decision }) => decision.retryAfterMs));
    this.isTooCostly = denials.every(({ decision }) => decision.reason === 'cost-too-high');
    return { readyAt: this.route.engine.clock.now() + waitMs, mayEndSooner: denials.some(mayEndSooner) };
  }

  private fail(error: unknown): undefined {
    this.route.log.warn('accounts', "An upstream's limits could not be checked", { err: error });
    this.owner.refuse(refusalFor('store-unavailable', RETRY_HINT_MS));
  }
}

/** A store gives only a short hint for a wait that depends on slots, or on reservations that are not yet settled. */
function mayEndSooner({ item, decision }: Charge<AccountItem>): boolean {
  return (isSlot(item) || isProvisional(item)) && decision.retryAfterMs <= RETRY_HINT_MS;
}
