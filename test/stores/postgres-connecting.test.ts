import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { readPostgresUrl } from '../../src/stores/postgres/url.js';
import { makeCertificate } from '../support/certificates.js';
import { tempFolder } from '../support/command.js';
import { POSTGRES, startPostgres } from '../support/postgres.js';
import { limiterOn, PATIENT, watch } from './support.js';

describe('a PostgreSQL URL', () => {
  const at = (host, port) => ({ servers: [{ host, port }] });
  it.each([
    [' postgresql://u:p%40ss@db.example:6543/app\n', { ...at('db.example', 6543), password: 'p@ss', database: 'app' }],
    ['postgres://u:p@s/s?w#r%d:@db.example/app?sslmode=require', { password: 'p@s/s?w#r%d:', sslMode: 'require' }],
    ['postgres://u:12/ab@db.example/app', { ...at('db.example', undefined), password: '12/ab' }],
    ['postgres://me@server:pw@db.example/app', { username: 'me@server', password: 'pw' }],
    [
      'jdbc:postgresql://db.example/app?user=me@server&password=pw&ssl=true',
      { username: 'me@server', sslMode: 'verify-full' },
    ],
    ['postgresql+psycopg://u@[::1]:5433/app/', { ...at('::1', 5433), database: 'app' }],
    ['postgres://u@/app?host=/run/postgresql&port=5433', at('/run/postgresql', 5433)],
    ['postgres://%2Frun%2Fpostgresql/app', at('/run/postgresql', undefined)],
    ['postgres://a.example:1,b.example:2/app?target_session_attrs=read-write', { servers: [{ port: 1 }, { port: 2 }] }],
    ['postgres://db.example/app?pgbouncer=true&connection_limit=1&supa=base-pooler.x&schema=My', { schema: 'My' }],
    [
      'postgres://db.example/app?sslmode=require&channel_binding=require&options=endpoint%3Dep-1',
      { options: 'endpoint=ep-1' },
    ],
    ['postgres://db.example/app?sslmode=no-verify&uselibpqcompat=true&connect_timeout=10', { sslMode: 'require' }],
    ['postgres://db.example/app?sslmode=require&sslaccept=strict', { sslMode: 'verify-full' }],
  ])('%j is read', (url, parts) => expect(readPostgresUrl('url', url)).toMatchObject(parts));

  it.each([
    [{ url: 'mysql://u:hunter2@db.example/app' }, /^url is not a PostgreSQL URL: use postgres:/],
    [{ url: 'postgres://u:hunter2@db.example:543o/app' }, /its port must be/],
    [{ url: 'postgres://u:hunter2@db.example:99999/app' }, /its port must be/],
    [{ url: 'postgres://u:hunter2/app' }, /^url is not a PostgreSQL URL/],
    [{ url: 'postgres://u:hunter2@db.example/app?sslmode=requir' }, /its sslmode must be one of/],
    [{ url: 'postgres://u:hunter2@db.example/app?sslmod=require' }, /sslmod is unknown; did you mean sslmode\?/],
    [{ url: 'postgres://u:hunter2@db.example/app?shema=limits' }, /did you mean schema\?/],
    [{ url: 'postgres://u:hunter2@db.example/app?sslverify=1' }, /its parameter sslverify is not one of/],
    [{ url: 'postgres://u:hunter2@db.example/app?sslmode=disable&channel_binding=require' }, /needs TLS/],
    [{ url: "psql 'postgres://u:hunter2@db.example/app'" }, /remove the quotes or the command/],
    [{ url: 'postgres://u:$DB_PASSWORD@db.example/app' }, /its password is a placeholder/],
    [{ url: 'postgres://u:hunter2@127.0.0.1/app?sslrootcert=/no/file' }, /sslrootcert in url cannot be read: ENOENT/],
    [{ url: undefined }, /^url is missing/],
    [{ pool: new pg.Client() }, /use a Pool of the package pg, not a Client/],
    [{ pool: new pg.Pool(), password: 'hunter2' }, /password has no effect on your own pool/],
    [{ url: 'postgres://127.0.0.1/app', prefix: 'a"; DROP' }, /^prefix is/],
  ])('is refused in case %#, without its password', (options, message) => {
    expect(() => postgresStore(options)).toThrow(message);
    expect(() => postgresStore(options)).not.toThrow(/hunter2/);
  });
});

describe.skipIf(!POSTGRES)('a server that requires TLS', () => {
  let server, authority;
  beforeAll(async () => {
    authority = makeCertificate('authority');
    const { cert, key } = makeCertificate('server', authority, 'DNS:localhost');
    const hba =
      'local all all trust\nhost all postgres all trust\nhostssl all app all scram-sha-256\nhostssl all plain all password\n';
    server = await startPostgres({
      config: ['ssl = on'],
      files: { 'server.crt': cert, 'server.key': key, 'pg_hba.conf': hba },
    });
    await server.query(`CREATE ROLE app LOGIN SUPERUSER PASSWORD 'p@ss/w?rd#%'; CREATE SCHEMA "Odd ""name"`);
    await server.query(`CREATE ROLE plain LOGIN SUPERUSER PASSWORD 'p@ss/w?rd#%'`);
  });
  afterAll(() => server.stop());

  async function errorsOn(host, query, more = {}) {
    const folder = tempFolder({ 'ca.pem': authority.cert, 'other.pem': makeCertificate('other').cert });
    const parameters = query.replace(/\w+\.pem/, (name) => join(folder, name));
    const url = `postgres://app:p@ss/w?rd#%@${host}:${server.port}/postgres?${parameters}`;
    const { store, errors } = watch(postgresStore({ url, ...PATIENT, ...more }));
    await limiterOn(store, { limit: 99, per: '1m' }).take('k');
    return errors;
  }

  it.each([
    ['127.0.0.1', ''],
    ['127.0.0.1', 'sslmode=allow'],
    ['127.0.0.1', 'sslmode=require&channel_binding=require'],
    ['127.0.0.1', 'sslmode=require&sslnegotiation=direct'],
    ['127.0.0.1', 'sslmode=verify-ca&sslrootcert=ca.pem'],
    ['localhost', 'sslmode=verify-full&sslrootcert=ca.pem'],
    ['127.0.0.1', 'schema=Odd%20%22name'],
  ])('is reached at %s with "%s"', async (host, query) => expect(await errorsOn(host, query)).toEqual([]));

  it.each([
    ['127.0.0.1', 'sslmode=disable', /no encryption/],
    ['localhost', 'sslmode=verify-full', /unable to verify/],
    ['localhost', 'sslmode=require&sslrootcert=system', /unable to verify/],
    ['localhost', 'sslmode=require&sslrootcert=other.pem', /unable to verify/],
    ['127.0.0.1', 'sslmode=verify-full&sslrootcert=ca.pem', /does not match certificate/],
  ])('is not trusted or refuses at %s with "%s"', async (host, query, cause) =>
    expect(await errorsOn(host, query)).toEqual([expect.stringMatching(cause)]),
  );

  it.each(['plain', 'postgres'])(
    'does not log in as %s without the channel binding that the URL requires',
    async (username) => {
      expect(await errorsOn('127.0.0.1', 'sslmode=require', { username })).toEqual([]);
      expect(await errorsOn('127.0.0.1', 'channel_binding=require', { username })).toEqual([
        expect.stringMatching(/SCRAM-SHA-256-PLUS/),
      ]);
    },
  );

  it('is reached with an authority and a password function in the options, and by its socket', async () => {
    const more = { tls: { ca: authority.cert }, password: async () => 'p@ss/w?rd#%' };
    expect(await errorsOn('localhost', 'sslmode=require&password=wrong', more)).toEqual([]);
    expect(await errorsOn('', `sslmode=require&host=${server.folder}`)).toEqual([]);
  });
});
