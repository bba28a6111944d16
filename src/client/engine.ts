import { invalid } from '../base/errors.js';
import { Emitter } from '../base/events.js';
import { checkFields } from '../base/options.js';
import type { ClientEvents, ClientStats, Runner, RunOptions } from './api.js';
import { RetriedCall, type Work } from './call.js';
import type { CallOptions, Context } from './context.js';
import { Scheduler } from './scheduler.js';
import type { ClientSettings } from './settings.js';
import { Target } from './target.js';

const MAX_TARGETS = 10_000;
const MAX_KEY_LENGTH = 4000;
const RUN_FIELDS = 'key idempotent classify fallback signal deadline limiterKey cost caller weight priority'.split(' ');
const NO_OPTIONS = {};

/** The engine keeps the state of each key, and starts calls on it. */
export class ClientEngine implements Context {
  readonly settings: ClientSettings;
  readonly scheduler: Scheduler;
  readonly events = new Emitter<ClientEvents>('attempt', 'retry', 'rejected', 'pause', 'breaker');
  private readonly targets = new Map<string, Target>();
  private pruneAt = MAX_TARGETS;

  constructor(settings: ClientSettings) {
    this.settings = settings;
    this.scheduler = new Scheduler(settings.clock, settings.random);
  }

  start<Value>(work: Work<Value>, options: CallOptions<Value>): Promise<unknown> {
    const { key = '' } = options;
    return new RetriedCall(
      this,
      this.targets.get(key) ?? this.addTarget(key, options.route !== undefined),
      options,
      work,
    ).attempt();
  }

  /** Returns the public methods. Each call through them starts from `defaults`. */
  runner(defaults?: RunOptions<never, never>): Runner {
    const run = (work: Work<unknown>, options: RunOptions<unknown, unknown> = NO_OPTIONS): Promise<unknown> => {
      try {
        if (typeof work !== 'function') throw invalid('work', work, 'use a function, which is called for each attempt');
        if (options !== NO_OPTIONS) checkFields('options', options, RUN_FIELDS);
        return this.start(work, defaults === undefined ? options : { ...(defaults as object), ...options });
      } catch (error) {
        return Promise.reject(error);
      }
    };
    return {
      run: run as Runner['run'],
      stats: (key = '') => this.stats(key),
      on: (name, listener) => this.events.on(name, listener),
    };
  }

  private stats(key: string): ClientStats {
    const target = this.targets.get(key);
    const pacers = target?.buckets.all() ?? [];
    const now = this.settings.clock.now();
    return {
      breaker: target?.breaker?.state ?? 'closed',
      refusalProbability: target?.throttle?.probability(now) ?? 0,
      pausedMs: Math.ceil(Math.max(0, ...pacers.map(({ pausedUntil }) => pausedUntil - now))),
      waiting: pacers.reduce((sum, { waiting }) => sum + waiting, 0),
    };
  }

  private addTarget(key: string, expectsHeaders: boolean): Target {
    if (typeof key !== 'string' || key.length > MAX_KEY_LENGTH)
      throw invalid('key', key, `use a string of up to ${MAX_KEY_LENGTH} characters`);
    if (this.targets.size >= this.pruneAt) this.prune();
    const target = new Target(key, this.settings, this.scheduler, this.events, expectsHeaders);
    this.targets.set(key, target);
    return target;
  }

  /** Forgets a quarter, the longest unused first, and last those that are paused. One with a call open stays. */
  private prune(): void {
    const now = this.settings.clock.now();
    const worth = ({ buckets: { main }, usedAt }: Target): number =>
      main.pausedUntil > now ? main.pausedUntil : usedAt;
    const idle = [...this.targets.values()].filter(({ calls }) => calls === 0).sort((a, b) => worth(a) - worth(b));
    for (const { key } of idle.slice(0, this.targets.size - MAX_TARGETS * 0.75)) this.targets.delete(key);
    this.pruneAt = Math.max(MAX_TARGETS, 1.25 * this.targets.size);
  }
}
