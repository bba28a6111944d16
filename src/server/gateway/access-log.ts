import { randomUUID } from 'node:crypto';
import type { Clock } from '../../base/clock.js';
import type { Outcome } from '../../rules/enforce/outcome.js';
import type { Address } from '../../rules/identify/address.js';
import { formatIpv6 } from '../../rules/identify/ip.js';
import type { Match } from '../../rules/match/match.js';
import { KeyReader } from '../../rules/plan/key-reader.js';
import { splitTarget } from '../../rules/request/path.js';
import type { Rule } from '../../rules/rule.js';
import { limitsIn } from '../../rules/schema/rule.js';
import type { HttpRefusal } from '../../signals/refusal.js';
import type { ServerContext } from '../listener.js';
import type { Downstream } from './downstream/downstream.js';
import { JsonLines } from './json-lines.js';
import type { StreamRefusal } from './pacing/stream-pacing.js';
import type { PathMasker } from './path-masker.js';
import { ROUTE_CLOSED, UNKNOWN_CALLER } from './refusals.js';

const BATCH_MS = 100;
const BATCH_BYTES = 2 ** 19;
const MAX_FIELD_LENGTH = 2048;
const ID_SUFFIXES = Array.from({ length: 4096 }, (_, index) => index.toString(16).padStart(3, '0'));
const REQUEST_ID = /^[!-~]{1,128}$/;
/** The status that nginx logs for a client that left before an answer. */
const CLIENT_LEFT = 499;
/** A line shows these keys in its other fields. */
const SHOWN_KEY = /^(?:ip|global|caller)$|^param:/;

/** Gathers the lines of this process's requests into batches. */
export class AccessLog {
  readonly clock: Clock;
  readonly destination: string;
  /** A line is written here, and `endLine` is then called. */
  readonly lines = new JsonLines();
  private readonly write: ServerContext['writeAccessLog'];
  private lineCount = 0;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(destination: string, write: ServerContext['writeAccessLog'], clock: Clock) {
    this.destination = destination;
    this.write = write;
    this.clock = clock;
  }

  endLine(): void {
    this.lineCount++;
    if (this.lines.ascii('}\n').length >= BATCH_BYTES) void this.flush();
    else this.timer ??= setTimeout(() => this.flush(), BATCH_MS);
  }

  async flush(): Promise<void> {
    const { destination, lineCount } = this;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.lineCount = 0;
    if (lineCount > 0) await this.write({ destination, bytes: this.lines.take(), lineCount });
  }
}

/** What the access log says of one request. It has no query, credential or body, since those may hold secrets. */
export class AccessEntry {
  private readonly log: AccessLog;
  private readonly pathMasker: PathMasker;
  private readonly client: Downstream;
  private readonly arrivedAt: number;
  private readonly startedAt: number;
  private match: Match | undefined = undefined;
  private route: string | undefined = undefined;
  private requestId: string | undefined = undefined;
  private forwardedAt: number | undefined = undefined;
  private upstream: string | undefined = undefined;
  private respondedAt: number | undefined = undefined;
  private refusal: HttpRefusal | undefined = undefined;
  private hasClientLeft = false;
  private isCounted = true;
  private isServed = true;

  constructor(log: AccessLog, pathMasker: PathMasker, client: Downstream) {
    this.log = log;
    this.pathMasker = pathMasker;
    this.client = client;
    this.arrivedAt = log.clock.wallNow();
    this.startedAt = log.clock.now();
  }

  /** Only a trusted proxy may name the request, or a client could pass its own off as another's. */
  matched(match: Match, route: string | undefined, isFromProxy: boolean): void {
    const given = isFromProxy ? this.client.header('x-request-id') : undefined;
    this.match = match;
    this.route = route;
    this.requestId = given !== undefined && REQUEST_ID.test(given) ? given : nextRequestId();
  }

  /** Puts the request's ID among its headers, for the upstream. */
  forwarding(): void {
    this.client.headers['x-request-id'] = this.requestId;
    this.forwardedAt = this.log.clock.now();
  }

  responded(upstream: string | undefined): void {
    this.upstream = upstream;
    this.respondedAt = this.log.clock.now();
  }

  refused(refusal: HttpRefusal): void {
    this.refusal = refusal;
  }

  /** The request was turned away before the rules, for its host or its size. */
  uncounted(): void {
    this.isCounted = false;
  }

  /** The rules let the request by, but no upstream served it, so its quotas were refunded. */
  unserved(): void {
    this.isServed = false;
  }

  /** The response had begun, and its connection closed before its end. */
  cutShort(): void {
    this.hasClientLeft = true;
  }

  end(outcome: Outcome, streamRefusal: StreamRefusal | undefined, status: number = CLIENT_LEFT): void {
    const { client, match } = this;
    const denial = outcome.kind === 'denied' ? outcome.result : streamRefusal?.result;
    const refusal = this.refusal ?? streamRefusal?.refusal;
    // Under another policy the request might have been served, so a replay must not take it for a failed one.
    const isRefusedByRoute = refusal === ROUTE_CLOSED || refusal === UNKNOWN_CALLER;
    const keys = match && keysOf(match);
    const path = (match && this.pathMasker.mask(match)) ?? pathOf(client.target);
    const caller = match?.identity.caller;
    this.log.lines
      .string('{"time":', isoTime(this.arrivedAt))
      .string(',"requestId":', this.requestId)
      .string(',"address":', addressOf(match?.identity.address) ?? client.peer)
      .string(',"method":', client.method)
      .string(',"host":', clipped(match?.context.host))
      .string(',"path":', clipped(path))
      .ascii(',"status":')
      .ascii(`${status}`)
      .decimal(',"durationMs":', between(this.startedAt, this.log.clock.now()))
      .decimal(',"waitMs":', between(this.startedAt, this.forwardedAt))
      .decimal(',"upstreamMs":', between(this.forwardedAt, this.respondedAt))
      .string(',"caller":', clipped(caller?.name))
      .string(',"tier":', clipped(caller?.tier))
      .string(',"route":', this.route)
      .string(',"upstream":', this.upstream)
      .string(',"error":', refusal?.error || (this.hasClientLeft ? 'client_left' : undefined))
      .ascii(!this.isCounted ? ',"counted":false' : this.isServed || isRefusedByRoute ? '' : ',"served":false')
      .string(',"rule":', ('rule' in outcome ? outcome.rule : denial?.item.rule)?.name)
      .string(',"limit":', denial?.decision.limitName)
      .string(',"userAgent":', clipped(client.header('user-agent')))
      .json(',"keys":', keys);
    this.log.endLine();
  }
}

function clipped(text: string | undefined): string | undefined {
  return text !== undefined && text.length > MAX_FIELD_LENGTH ? text.slice(0, MAX_FIELD_LENGTH) : text;
}

function between(start: number | undefined, end: number | undefined): number | undefined {
  return start === undefined || end === undefined ? undefined : end - start;
}

function pathOf(target: string): string {
  const { rest } = splitTarget(target);
  const end = rest.search(/[?#;]/);
  return end < 0 ? rest : rest.slice(0, end);
}

let idPrefix = '';
let idCount = 0;

/** An ID is a UUID whose last three digits count up, since making each one at random is slow. */
function nextRequestId(): string {
  if (idCount % ID_SUFFIXES.length === 0) idPrefix = randomUUID().slice(0, -3);
  return idPrefix + ID_SUFFIXES[idCount++ % ID_SUFFIXES.length];
}

/** An IPv6 client is counted by its network, but the log has its whole address. */
function addressOf(address: Address | undefined): string | undefined {
  return address?.bytes.length === 16 ? formatIpv6(address.bytes) : address?.text;
}

let lastTime = { ms: 0, text: '' };

/** A busy gateway has many requests in each millisecond, so the last time's text is kept. */
function isoTime(ms: number): string {
  if (lastTime.ms !== Math.floor(ms)) lastTime = { ms: Math.floor(ms), text: new Date(ms).toISOString() };
  return lastTime.text;
}

const keyReaders = new WeakMap<Rule, readonly [name: string, reader: KeyReader][]>();

/** Returns the keys that the rules count by, as the store holds them, so that a replay can tell the senders apart. */
function keysOf(match: Match): Record<string, string | undefined> | undefined {
  let keys: Record<string, string | undefined> | undefined;
  for (const rule of match.rules) {
    for (const [name, reader] of keyReaders.get(rule) ?? addKeyReaders(rule)) {
      keys ??= {};
      keys[name] = reader.read(match);
    }
  }
  return keys;
}

function addKeyReaders(rule: Rule): readonly [string, KeyReader][] {
  const names = new Set(limitsIn(rule.config).flatMap(({ key }) => key));
  const readers = [...names]
    .filter((name) => !SHOWN_KEY.test(name))
    .map((name): [string, KeyReader] => [
      name.startsWith('header:') ? name.toLowerCase() : name,
      new KeyReader([name], rule.matcher),
    ]);
  keyReaders.set(rule, readers);
  return readers;
}
