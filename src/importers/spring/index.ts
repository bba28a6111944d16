import { PolicyError } from '../../policy/policy-error.js';
import type { PolicyDraft, PolicyPart } from '../draft.js';
import type { ConfigField } from '../field.js';
import { redisStoreOf } from '../redis.js';
import type { SourceFile } from '../source.js';
import { DeferredText } from '../text-value.js';
import { durationOf } from './limiter.js';
import { addRoutes } from './routes.js';
import { readTree } from './tree.js';

/**
 * The gateway's properties have these prefixes from version 4.3, before it, in the servlet variant, and in fragments.
 */
const PREFIXES = [
  'spring.cloud.gateway.server.webflux',
  'spring.cloud.gateway',
  'spring.cloud.gateway.server.webmvc',
  'spring.cloud.gateway.mvc',
  'cloud.gateway',
  'gateway',
  '',
];
/** Properties with these names are the only sign in a file that code does authentication. */
const SECURITY =
  /^(security|jwts?|jwks?|auth(n|z|entication|orization)?|oauth2?|oidc|keycloak|okta|auth0|sa-?token)($|[-_A-Z])/;
/** Route metadata with such a name is probably read by a filter in code that decides who may pass. */
const ACCESS_HINT = /auth|role|scope|permi|secur|protect|public|anonymous|jwt/i;

export function importSpring(source: SourceFile, draft: PolicyDraft): void {
  const root = readTree(source);
  const found = PREFIXES.map((prefix) => ({ prefix, field: at(root, prefix) })).filter(
    ({ field }) =>
      field.isMapping && ['routes', 'default-filters'].some((name) => Array.isArray(field.get(name).value)),
  );
  const [{ prefix, field: gateway } = {}, ...others] = found;
  if (gateway === undefined) {
    const left = source.notes.list(source.file).some((note) => note.includes('SPRING_PROFILES_ACTIVE'));
    const fix = left ? 'set SPRING_PROFILES_ACTIVE to the profile that has them' : 'give the file that has them';
    throw PolicyError.about(
      source.file,
      `The file has no routes or default-filters under spring.cloud.gateway: ${fix}`,
    );
  }
  for (const other of others)
    other.field.note(`Not carried over: routes under a second prefix. Those under ${prefix} are read.`);
  gateway.noteUnhandled(
    'the gateway',
    ['routes', 'default-filters', 'httpclient', 'filter', 'server', 'mvc', 'spring'],
    {
      enabled: 'true',
    },
  );
  gateway.get('filter').noteUnhandled('filter', ['request-rate-limiter']);
  gateway.get('httpclient').noteUnhandled('httpclient', ['connect-timeout', 'response-timeout']);

  const added = addRoutes(gateway, draft);
  if (added.length === 0) throw PolicyError.about(source.file, 'The file has no route that is enabled');
  const limited = added.filter(({ counting }) => counting !== undefined);
  if (limited.length > 0) draft.store = readStore(root);
  for (const { route, counting } of limited) {
    draft.addRule(route.name, {
      match: draft.matchRoutes([route]),
      ...counting,
      onStoreFailure: draft.store && 'allow',
    });
  }
  if (limited.length > 1 && prefix === 'spring.cloud.gateway') {
    source.notes.add(
      0,
      'Each route has its own buckets, as from Spring Cloud Gateway 4.2. Earlier versions shared them.',
    );
  }
  readSecurity(root, gateway, draft);
  readServer(root, draft);
  source.notes.add(
    0,
    'Routes, filters and security rules in code or in other files are not seen. Look for any that keep callers out.',
  );
}

/** Returns the field at a dotted path, which is unset if any step of the path is not a mapping. */
function at(root: ConfigField, path: string): ConfigField {
  return root.find(...path.split('.').filter(Boolean));
}

function readSecurity(root: ConfigField, gateway: ConfigField, draft: PolicyDraft): void {
  const find = (field: ConfigField, path: string, depth: number): string[] =>
    (field.isMapping && depth > 0 ? field.entries() : []).flatMap(([name, inner]) => {
      if (SECURITY.test(name) && !/service/i.test(path + name)) return [path + name];
      return ['logging', 'management', 'redis', 'routes'].includes(name)
        ? []
        : find(inner, `${path}${name}.`, depth - 1);
    });
  const hints = gateway
    .get('routes')
    .list()
    .flatMap((route) => route.get('metadata').entries())
    .filter(([name]) => ACCESS_HINT.test(name));
  const [evidence] = [...find(root, '', 3), ...hints.map(([name]) => `metadata.${name}`)];
  if (evidence === undefined) return;
  for (const route of draft.routes)
    route.close(`the file has ${evidence}, and only code says which routes need a signed-in user.`);
  const jwt = at(root, 'spring.security.oauth2.resourceserver.jwt');
  const jwksUrl = jwt.get('jwk-set-uri');
  if (!jwksUrl.known()) return;
  // The URL may hold a token, so its variables are not filled in.
  const setting = jwksUrl.setting();
  if (setting instanceof DeferredText) jwksUrl.noteVariables(setting.source as string);
  draft.settings.jwt = {
    jwksUrl: setting,
    issuer: jwt.get('issuer-uri').known(),
    audience: jwt
      .get('audiences')
      .texts()
      .flatMap((list) => list.split(',')),
  };
}

function readServer(root: ConfigField, draft: PolicyDraft): void {
  const port = at(root, 'server.port').known()?.trim();
  if (port !== undefined && /^\d+$/.test(port)) draft.listen = `127.0.0.1:${port}`;
  for (const path of [
    'server.ssl',
    'server.forward-headers-strategy',
    'spring.webflux.base-path',
    'spring.config.import',
  ]) {
    if (at(root, path).isSet) at(root, path).note(`Not carried over: ${path}.`);
  }
}

function readStore(root: ConfigField): PolicyPart | undefined {
  const redis = at(root, 'spring.data.redis').or(at(root, 'spring.redis'));
  if (!redis.isSet) {
    root.note(
      'The file names no Redis, so the policy counts in its own process. For several instances, set store to a Redis URL.',
    );
    return undefined;
  }
  const nodes = (kind: string): string[] =>
    redis
      .get(kind, 'nodes')
      .texts()
      .flatMap((list) => list.split(/\s*,\s*/));
  const ssl = redis.get('ssl');
  const connection = ['url', 'host', 'port', 'database', 'username', 'password', 'ssl', 'timeout'];
  redis.noteUnhandled('redis', [...connection, 'cluster', 'sentinel']);
  redis.get('sentinel').noteUnhandled('sentinel', ['master', 'nodes']);
  return redisStoreOf({
    url: redis.get('url'),
    host: redis.get('host'),
    port: redis.get('port'),
    database: redis.get('database'),
    username: redis.get('username'),
    password: redis.get('password'),
    tls: (ssl.isMapping ? ssl.get('enabled') : ssl).flag() ?? false,
    timeout: durationOf(redis.get('timeout')),
    cluster: nodes('cluster'),
    sentinels: nodes('sentinel'),
    master: redis.get('sentinel', 'master'),
  });
}
