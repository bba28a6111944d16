// Most servers have one limit for all of a caller's requests. This file knows those that have a limit for each route.
import type { HeaderReader } from '../signals/retry-after.js';

/** Where a request goes, as far as that can decide which limit it counts against. */
export interface ApiRoute {
  readonly method: string;
  readonly host: string;
  readonly path: string;
}

/** A server's name for a group of routes that share a limit. */
export interface BucketName {
  readonly name: string;
  /** GitHub has a few buckets, each for whole sections of its paths. Discord has one for each route and channel. */
  readonly scope: 'section' | 'route';
}

const MAX_PATH_LENGTH = 256;
const MAX_NAME_LENGTH = 100;
/** A segment with a digit and at least six characters, or with only digits, is taken for an id. */
const ID = /(?<=\/)(\d+|(?=[^/]*\d)[^/]{6,})(?=\/|$)/g;
const API_PREFIX = /^(\/api)?(\/v\d+)?/;
const SLACK_METHOD = /^\/api\/[a-z]\w*(\.\w+)+(?<!\.(json|xml|php|aspx?))$/;
const X_HOST = /^api\.(x|twitter)\.com$/;
const DISCORD_RESOURCE = /\/(channels|guilds|webhooks)\/[^/]+/;

/** `otherLimit` says that the answer is a refusal although its figures leave room. */
export function readBucket(header: HeaderReader, otherLimit: boolean): BucketName | undefined {
  if (header('x-ratelimit-global')?.toLowerCase() === 'true') return undefined;
  const bucket = header('x-ratelimit-bucket');
  if (bucket) return { name: bucket.slice(0, MAX_NAME_LENGTH), scope: 'route' };
  // GitHub's secondary limits hold for all of its buckets.
  const resource = otherLimit ? undefined : header('x-ratelimit-resource');
  return resource ? { name: resource.slice(0, MAX_NAME_LENGTH), scope: 'section' } : undefined;
}

/** Slack limits each method and X each endpoint, and neither names its buckets. */
export function impliedBucket(route: ApiRoute): string | undefined {
  if (SLACK_METHOD.test(route.path)) return route.path.slice(0, MAX_PATH_LENGTH);
  return X_HOST.test(route.host) ? templateOf(route) : undefined;
}

/** `GET /users/17/posts` and `GET /users/18/posts` have the same template. */
export function templateOf({ method, path }: ApiRoute): string {
  return `${method} ${path.slice(0, MAX_PATH_LENGTH).replace(ID, ':id')}`;
}

/** The section of `/api/v3/search/code` is `search`. */
export function sectionOf({ path }: ApiRoute): string {
  return path.slice(0, MAX_PATH_LENGTH).replace(API_PREFIX, '').split('/', 2)[1] ?? '';
}

/** Discord counts one bucket apart for each channel, guild and webhook. */
export function bucketKey({ name, scope }: BucketName, { path }: ApiRoute): string {
  return scope === 'route' ? `${name} ${DISCORD_RESOURCE.exec(path.slice(0, MAX_PATH_LENGTH))?.[0]}` : name;
}
