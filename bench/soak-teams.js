// The soak's LLM calls, over HTTP/2, by teams whose keys the gateway looks up in PostgreSQL.
import { createHash } from 'node:crypto';
import { connect } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_OUTPUT, PROMPT } from './soak-policy.js';
import { answerOf, PATIENCE_MS } from './soak-streams.js';
import { record, sendUntil } from './soak-traffic.js';

/** The short-lived teams are replaced after so many ticks. */
const TICKS_PER_TEAM = 45;
/** This is more than a round has time for, since a team cannot sign up during an outage. */
const TEAMS_PER_ROUND = 30;
/** A connection is replaced after so many calls, so that every worker gets some. */
const CALLS_PER_CONNECTION = 7;

const OUTCOMES = { 200: 'passed', 401: 'unknown', 429: 'refused', 500: 'failed', 503: 'shed' };
const messages = [{ role: 'user', content: PROMPT }];
/** Each API as its path, a request, and text that only a whole stream has. */
const APIS = [
  ['/v1/chat/completions', { model: 'gpt-4o', messages, max_tokens: MAX_OUTPUT }, '[DONE]'],
  ['/v1/responses', { model: 'gpt-4o', input: messages, max_output_tokens: MAX_OUTPUT }, 'response.completed'],
  ['/v1/messages', { model: 'claude-sonnet-4-5', messages, max_tokens: MAX_OUTPUT }, 'message_stop'],
];

const keyOf = (team) => `key-of-${team}`;

/** The table of API keys that the gateway's `callerLookup` reads. */
export class Accounts {
  constructor(postgres) {
    this.postgres = postgres;
  }

  async create() {
    await this.postgres.query('create table api_keys (sha256 text primary key, team text, plan text)');
    await this.signUp(['regular'], 'metered');
  }

  signUp(teams, plan) {
    const hashes = teams.map((team) => createHash('sha256').update(keyOf(team)).digest('hex'));
    const insert = 'insert into api_keys select unnest($1::text[]), unnest($2::text[]), $3';
    return this.postgres.query(insert, [hashes, teams, plan]);
  }

  revoke(team) {
    return this.postgres.query('delete from api_keys where team = $1', [team]);
  }
}

/**
 * One round of calls. The team `regular` calls throughout the soak. Each `capped` team runs into its budget, each
 * `metered` one stays within it, and a `leaving` one breaks off its streams. The last round's `leaving` team is revoked.
 */
export class TeamTraffic {
  /** Each as `{ kind, via, team, id, from, to, outcome }`. */
  calls = [];
  #sent = 0;
  #session;

  constructor(gateway, accounts, round) {
    Object.assign(this, { gateway, accounts, round });
  }

  async prepare() {
    const { gateway, accounts, round } = this;
    for (const plan of ['capped', 'metered']) {
      const teams = Array.from({ length: TEAMS_PER_ROUND }, (_, index) => `${plan}-${round}-${index}`);
      await accounts.signUp(teams, plan);
    }
    await accounts.signUp([`leaving-${round}`], 'metered');
    await accounts.revoke(`leaving-${round - 1}`);
    await gateway.admin('/api/invalidate', { caller: `leaving-${round - 1}` });
  }

  async run(done) {
    await sendUntil(done, (tick) => this.#callsOf(tick));
    this.#session.destroy();
  }

  *#callsOf(tick) {
    const { round } = this;
    const suffix = `${round}-${Math.floor(tick / TICKS_PER_TEAM) % TEAMS_PER_ROUND}`;
    const usual = { api: APIS[tick % APIS.length], stream: tick % 2 === 0, ms: (tick * 37) % 400 };
    yield this.#call('capped', `capped-${suffix}`, usual);
    // The provider bills a call that is not streamed even if its client leaves, and bills none that it fails.
    const unusual = { 1: { leaveAfterMs: usual.ms / 2 }, 4: { status: 500 } }[tick % 10];
    yield this.#call('metered', `metered-${suffix}`, { ...usual, ...unusual });
    const [kind, team, options] = [
      ['regular', 'regular'],
      ['leaving', `leaving-${round}`, { stream: true, ms: 600, leaveAfterMs: (tick * 53) % 400 }],
      ['regular', 'regular'],
      ['unknown', `leaving-${round - 1}`],
      ['unknown', `made-up-${round}-${tick}`],
    ][tick % 5];
    yield this.#call(kind, team, { ...usual, ...options });
  }

  async #call(kind, team, options) {
    const id = `${this.round}-${this.#sent}`;
    this.calls.push(await record({ kind, via: 'llm', team, id }, () => this.#send(team, id, options)));
  }

  async #send(team, id, { api: [path, body, lastEvent], stream, ms, status, leaveAfterMs }) {
    const request = this.#connection().request(
      {
        ':method': 'POST',
        ':path': path,
        authorization: `Bearer ${keyOf(team)}`,
        'content-type': 'application/json',
        'x-call': id,
        'x-ms': ms,
        'x-status': status,
      },
      { signal: AbortSignal.timeout(PATIENCE_MS) },
    );
    request.on('error', () => {}).end(JSON.stringify({ ...body, stream }));
    if (leaveAfterMs !== undefined) {
      await sleep(leaveAfterMs);
      request.resume().close(8);
      return { outcome: 'left' };
    }
    const answer = await answerOf(request);
    if (answer.status === 200 && !answer.body.includes(stream ? lastEvent : 'usage')) return { outcome: 'broken' };
    const isOwnError = answer.status === 500 && status === undefined;
    return { outcome: (isOwnError ? undefined : OUTCOMES[answer.status]) ?? `status ${answer.status}` };
  }

  #connection() {
    if (this.#sent++ % CALLS_PER_CONNECTION === 0 || this.#session.closed || this.#session.destroyed) {
      // Node refuses the requests that it has not yet sent when their session is closed.
      if (this.#session) setTimeout((old) => old.close(), 1000, this.#session);
      this.#session = connect(this.gateway.urls.gateway).on('error', () => {});
    }
    return this.#session;
  }
}
