import { OptionError } from '../../base/errors.js';
import { nearMiss } from '../../base/suggest.js';
import { decodeUrlPart } from '../url-part.js';

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'] as const;
export type SslMode = (typeof SSL_MODES)[number];

export interface PostgresAddress {
  /** The servers to try in turn. A host that starts with `/` is the folder of a Unix socket. */
  readonly servers: readonly { readonly host: string | undefined; readonly port: number | undefined }[];
  readonly database: string | undefined;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly schema: string | undefined;
  readonly sslMode: SslMode | undefined;
  /** The paths of PEM files. `ca` may also be `system`, for the authorities that Node trusts. */
  readonly files: Readonly<Record<'ca' | 'cert' | 'key', string | undefined>>;
  readonly keyPassword: string | undefined;
  readonly directTls: boolean;
  readonly channelBinding: 'disable' | 'prefer' | 'require';
  /** Settings for the server, such as `-c search_path=app`. */
  readonly options: string | undefined;
  readonly applicationName: string | undefined;
}

const FORM = 'use postgres://USER:PASSWORD@HOST[:PORT]/DATABASE';
const BAD_PORT = 'its port must be a number up to 65535';
/** This also matches the schemes of JDBC and SQLAlchemy. */
const SCHEME = /^(?:jdbc:)?(?:postgres(?:ql)?|postgis|pgsql)(?:\+\w+)?:\/\//i;
const SERVER = /^(?:\[([\da-f:.]+)\]|([\w.%-]*))(?::(\d{1,5})?)?$/i;
/** The credentials, the servers, the database and the parameters, which may hold an `@` of their own. */
const ENCODED = /^(?:([^/?]*)@)?([^/?@]*)(?:\/([^?@]*))?(?:\?((?:[\w.-]+=.*)?))?$/s;
/** Dashboards hand out passwords that are not percent-encoded, so the credentials may run to the last `@`. */
const UNENCODED = /^(.*)@([^/?@]*)(?:\/([^?@]*))?(?:\?(.*))?$/s;
const PLACEHOLDER = /^\$(?:[A-Z]+_[A-Z\d_]+|PG[A-Z]+|\{\w+\})$/;
/** These only tune TLS in other clients. */
const IGNORED_TLS = /^ssl(sni|compression|(min|max)protocolversion|factory)$/;

export function isPostgresUrl(text: unknown): boolean {
  return typeof text === 'string' && SCHEME.test(text.trim());
}

/** Parses a PostgreSQL URL as libpq does. Errors do not quote the URL, because it may hold a password. */
export function readPostgresUrl(field: string, text: unknown): PostgresAddress {
  const fail = (cause: string): never => {
    throw new OptionError(`${field} is not a PostgreSQL URL: ${cause}`);
  };
  if (String(text).trim() === '') return fail('it is empty');
  if (/^\s*(?:psql\s|["'])/.test(String(text))) return fail('remove the quotes or the command around it');
  if (!isPostgresUrl(text)) return fail(FORM);
  const rest = String(text).trim().replace(SCHEME, '');
  const parts = [ENCODED.exec(rest), UNENCODED.exec(rest)].find((match) =>
    match?.[2]?.split(',').every((server) => SERVER.test(server)),
  );
  const [, credentials = '', servers = '', database, query] =
    parts ?? fail(/@[\w.-]+:\w*[a-z]\w*(?:[/?]|$)/i.test(rest) ? BAD_PORT : FORM);
  const [, username, password] = /^([^:]*)(?::(.*))?$/s.exec(credentials) ?? [];

  // Names are compared without case or `_`, since drivers spell them differently.
  const given = new Map(
    [...new URLSearchParams(query)].map(([name, value]) => [name.toLowerCase().replaceAll('_', ''), value]),
  );
  const known: string[] = [];
  const take = (...names: string[]): string | undefined => {
    known.push(...names);
    const value = names.map((name) => given.get(name)).find(Boolean);
    for (const name of names) given.delete(name);
    return value;
  };
  const [hosts, ports] = [take('host', 'hostaddr')?.split(','), take('port')?.split(',')];
  const written = servers.split(',').map((server) => SERVER.exec(server) as RegExpExecArray);
  const channelBinding = take('channelbinding');
  const sslMode = readSslMode(take('sslmode'), take('ssl', 'tls'), take('sslaccept'), fail);
  if (channelBinding === 'require' && sslMode === 'disable')
    fail('channel_binding=require needs TLS, which is disabled');
  const needsTls =
    channelBinding === 'require' && (sslMode === undefined ? !process.env.PGSSLMODE : /allow|prefer/.test(sslMode));
  const address: PostgresAddress = {
    servers: (hosts ?? written.map((match) => decodeUrlPart(match[1] ?? match[2]))).map((host, index) => {
      const port = ports?.[index] ?? ports?.[0] ?? written[index]?.[3];
      if (port !== undefined && !(/^\d+$/.test(port) && Number(port) <= 65_535)) fail(BAD_PORT);
      return { host, port: port === undefined ? undefined : Number(port) };
    }),
    database: take('dbname') ?? decodeUrlPart(database?.replace(/\/$/, '')),
    username: take('user', 'username') ?? decodeUrlPart(username),
    password: take('password') ?? decodeUrlPart(password),
    schema: take('schema', 'currentschema', 'searchpath')?.split(',')[0],
    sslMode: needsTls ? 'require' : sslMode,
    files: { ca: take('sslrootcert'), cert: take('sslcert'), key: take('sslkey') },
    keyPassword: take('sslpassword'),
    directTls: take('sslnegotiation') === 'direct',
    channelBinding: channelBinding === 'disable' || channelBinding === 'require' ? channelBinding : 'prefer',
    options: take('options'),
    applicationName: take('applicationname'),
  };
  // Hosting services and ORMs add many parameters of their own. Only a slip, or one about security, is an error.
  const longNames = known.filter(({ length }) => length > 5);
  for (const name of [...given.keys()].filter((each) => /^\w{0,24}$/.test(each) && !IGNORED_TLS.test(each))) {
    const meant = nearMiss(name, longNames);
    if (meant !== undefined) fail(`its parameter ${name} is unknown; did you mean ${meant}?`);
    if (/^(ssl|tls)/.test(name))
      fail(`its parameter ${name} is not one of ${longNames.filter((each) => each.startsWith('ssl')).join(', ')}`);
  }
  if (PLACEHOLDER.test(password ?? '')) fail('its password is a placeholder; in a policy, write ${NAME}');
  return address;
}

/** `ssl` is the parameter of node-postgres and JDBC, and `accept` is Prisma's. */
function readSslMode(
  mode: string | undefined,
  ssl: string | undefined,
  accept: string | undefined,
  fail: (cause: string) => never,
): SslMode | undefined {
  const word = (accept === 'strict' ? 'verify-full' : (mode ?? ssl))?.toLowerCase();
  if (word === undefined) return undefined;
  if (word === 'no-verify') return 'require';
  if (word === 'true' || word === '1') return 'verify-full';
  if (word === 'false' || word === '0') return 'disable';
  return SSL_MODES.find((name) => name === word) ?? fail(`its sslmode must be one of ${SSL_MODES.join(', ')}`);
}
