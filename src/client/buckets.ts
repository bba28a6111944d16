import { Pacer } from './pacer.js';
import { type ApiRoute, type BucketName, bucketKey, impliedBucket, sectionOf, templateOf } from './routes.js';
import type { Scheduler } from './scheduler.js';

const MAX_BUCKETS = 1024;
const MAX_ROUTES = 1024;

/** The pacers of one key: a main one, and one for each group of routes that the server limits by itself. */
export class Buckets {
  /** This paces the routes that are in no bucket. While it is paused, so are all the others. */
  readonly main: Pacer;
  private readonly scheduler: Scheduler;
  private readonly pacers = new Map<string, Pacer>();
  /** The bucket that each template, or section of paths, was last said to be in. */
  private readonly names = new Map<string, BucketName>();

  constructor(scheduler: Scheduler, expectsHeaders: boolean) {
    this.scheduler = scheduler;
    this.main = new Pacer(scheduler, expectsHeaders, undefined);
  }

  all(): Pacer[] {
    return [this.main, ...this.pacers.values()];
  }

  pacerFor(route: ApiRoute | undefined): Pacer {
    if (route === undefined) return this.main;
    const { names } = this;
    const named = names.size === 0 ? undefined : (names.get(templateOf(route)) ?? names.get(sectionOf(route)));
    const key = named === undefined ? impliedBucket(route) : bucketKey(named, route);
    return key === undefined ? this.main : (this.pacers.get(key) ?? this.add(key));
  }

  /** Notes the bucket that an answer has named for its route. */
  assign(route: ApiRoute, bucket: BucketName): void {
    if (this.names.size >= MAX_ROUTES) this.names.clear();
    this.names.set(templateOf(route), bucket);
    if (bucket.scope === 'section') this.names.set(sectionOf(route), bucket);
  }

  /** A refusal is for all routes unless it names a bucket, or its route has a limit of its own. */
  isForAll(route: ApiRoute | undefined, named: BucketName | undefined): boolean {
    return route === undefined || (named === undefined && impliedBucket(route) === undefined);
  }

  private add(key: string): Pacer {
    if (this.pacers.size >= MAX_BUCKETS) {
      const now = this.scheduler.clock.now();
      for (const [other, pacer] of this.pacers) if (pacer.isIdle(now)) this.pacers.delete(other);
      if (this.pacers.size >= MAX_BUCKETS) return this.main;
    }
    const pacer = new Pacer(this.scheduler, true, this.main);
    this.pacers.set(key, pacer);
    return pacer;
  }
}
