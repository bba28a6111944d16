import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { findProgram } from '../../scripts/programs.js';
import { freePort, kill, PS, start, until, untilListening } from './processes.js';

export const POSTGRES = findProgram('postgres');
export const PGBOUNCER = findProgram('pgbouncer');

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as nobody. */
const USER = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : {};

function makeFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
  if (USER.uid) chownSync(folder, USER.uid, USER.gid);
  return folder;
}

function writePrivate(file, text) {
  writeFileSync(file, text, { mode: 0o600 });
  if (USER.uid) chownSync(file, USER.uid, USER.gid);
}

/** Returns the command, arguments and options that run a program in `folder` as that user. */
function asUser(program, args, folder) {
  const options = { cwd: folder, stdio: 'ignore' };
  if (!USER.uid || spawnSync(program, ['--version'], { ...options, ...USER }).status === 0) {
    return [program, args, { ...options, ...USER }];
  }
  // The checkout is in a folder that only root can enter, so the program keeps root's access to files.
  const ids = [`--reuid=${USER.uid}`, `--regid=${USER.gid}`, '--clear-groups'];
  const access = ['--securebits=+no_setuid_fixup', '--inh-caps=+dac_override', '--ambient-caps=+dac_override'];
  return ['setpriv', [...ids, ...access, program, ...args], options];
}

/** Runs one statement on a connection of its own, and returns its rows. */
export async function query(url, text, values) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** A real server on a free loopback port. `files` are written to its folder, for `config` to name. */
export async function startPostgres({ config = [], files = {} } = {}) {
  const folder = makeFolder();
  const data = join(folder, 'data');
  const port = await freePort();
  const initdb = ['-D', data, '-U', 'postgres', '--auth=trust', '--no-sync', '--encoding=UTF8', '--locale=C'];
  await promisify(execFile)(...asUser(join(dirname(POSTGRES), 'initdb'), initdb, folder));
  const hba = 'local all all trust\nhost all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n';
  for (const [name, text] of Object.entries({ 'pg_hba.conf': hba, ...files })) writePrivate(join(data, name), text);
  const settings = [`port = ${port}`, "listen_addresses = '127.0.0.1'", `unix_socket_directories = '${folder}'`];
  appendFileSync(join(data, 'postgresql.conf'), `${[...settings, ...config].join('\n')}\n`);

  let child;
  /** Each connection has a process of its own. The server's is stopped first, so that it starts no more. */
  const signalAll = (signal) => {
    child.kill('SIGSTOP');
    const children = spawnSync(PS, ['-o', 'pid=', '--ppid', child.pid], { encoding: 'utf8' }).stdout;
    for (const pid of [...(children.match(/\d+/g) ?? []), child.pid]) process.kill(Number(pid), signal);
  };
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const server = {
    port,
    url,
    folder,
    query: (text, values) => query(url, text, values),
    start: () =>
      until(() => {
        // It refuses to start until the processes that were killed have gone.
        if (child?.exitCode !== null || child.signalCode !== null)
          child = start(...asUser(POSTGRES, ['-D', data], folder));
        return server.query('SELECT');
      }),
    async kill() {
      if (child.exitCode !== null || child.signalCode !== null) return;
      signalAll('SIGKILL');
      await once(child, 'exit');
    },
    freeze: () => signalAll('SIGSTOP'),
    thaw: () => signalAll('SIGCONT'),
    cutConnections: () =>
      server.query(
        "select pg_terminate_backend(pid) from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()",
      ),
    async stop() {
      // Only a server that ends by itself gives its shared memory back.
      if (child.exitCode === null && child.signalCode === null) {
        signalAll('SIGCONT');
        await Promise.all([once(child, 'exit'), child.kill('SIGQUIT')]);
      }
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}

/** PgBouncer in transaction mode, with two connections to the server on `serverPort`. */
export async function startPgBouncer(serverPort) {
  const folder = makeFolder();
  const port = await freePort();
  writePrivate(join(folder, 'users'), '"postgres" ""\n');
  writePrivate(
    join(folder, 'pgbouncer.ini'),
    `[databases]
postgres = host=127.0.0.1 port=${serverPort}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
`,
  );
  const child = start(...asUser(PGBOUNCER, ['pgbouncer.ini'], folder));
  await untilListening(port, 'PgBouncer');
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    stop: () => kill(child).then(() => rmSync(folder, { recursive: true, force: true })),
  };
}
