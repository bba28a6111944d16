import { expect, test } from 'vitest';
import { run, start } from '../support/command.js';
import { httpServer } from '../support/http.js';
import { freePort } from '../support/processes.js';
import { startGateway, TOKEN, withKey } from './support.js';

const policy = {
  callers: { acme: { apiKeys: ['sk-acme'] } },
  jwt: { secret: 'a secret of at least thirty-two characters' },
  rules: [
    { name: 'api', key: 'caller', limit: 2, per: '1h' },
    { name: 'users', match: { path: '/users' }, key: 'jwt:sub', limit: 2, per: '1h' },
  ],
};

test('inspect shows a caller, and reset lets it in again', async () => {
  const { admin, send } = await startGateway(policy);
  expect(await send(withKey('sk-acme'), 3)).toEqual([200, 200, 429]);
  expect(await run(['inspect', 'api', 'acme', '--admin', admin.url])).toMatchObject({
    code: 0,
    stdout: [
      'rule  limit  key          terms       usage',
      'api   api    caller:acme  2 per hour  2 used, 0 left; fully available in 1 h\n',
    ].join('\n'),
  });
  const { stdout } = await run(['reset', '*', 'acme', '--json', '--admin', new URL(admin.url).port]);
  expect(JSON.parse(stdout).counters).toMatchObject([{ key: 'caller:acme', used: 0 }]);
  expect(await send(withKey('sk-acme'))).toEqual([200]);
});

test('ban says where it holds, bans lists it, and unban lifts it', async () => {
  const { admin, send } = await startGateway(policy);
  const printed = async (...words) => (await run([...words, '--admin', admin.url])).stdout;
  expect(await printed('ban', '*', 'acme', '15m')).toBe('caller:acme is banned for 15 min, on every request.\n');
  expect(await printed('bans')).toMatch(/caller:acme +every request +15 min +2027-01-31T12:15:00Z/);
  expect(await printed('reset', 'api', 'acme')).toMatch(/^The usage is forgotten. The ban on every request stays/);
  expect(await printed('unban', '*', 'acme')).toContain('All bans on caller:acme are lifted.');
  expect(await send(withKey('sk-acme'))).toEqual([200]);
});

test('the address and token come from the environment, and a key from standard input', async () => {
  const { admin } = await startGateway({ ...policy, admin: { token: TOKEN } });
  const env = { HEADGATE_ADMIN_URL: admin.url };
  const command = start(['inspect', 'api', '-'], { ...env, HEADGATE_ADMIN_TOKEN: TOKEN });
  command.child.stdin.end('\ufeffsk-acme\r\n');
  expect(await command.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('caller:acme') });
  expect(await run(['inspect', 'api', 'acme'], env)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('wants a token: set HEADGATE_ADMIN_TOKEN'),
  });
});

test('a key cannot steer the terminal', async () => {
  const { admin } = await startGateway(policy);
  const { stdout } = await run(['inspect', 'users', 'a\u001b[2J\u202eb', '--admin', admin.url]);
  expect(stdout).toContain('jwt:a\\u001b[2J\\u202eb');
});

test('a mistake exits with 2, and a failure with 1', async () => {
  const { admin } = await startGateway(policy);
  const cases = [
    ['apj', admin.url, 2, 'did you mean api?'],
    ['api', 'http://me:hunter2@127.0.0.1:1', 2, '--admin is not valid: use a URL with no password'],
    ['api', `127.0.0.1:${await freePort()}`, 1, 'does not answer (ECONNREFUSED)'],
    ['api', await httpServer((_request, response) => response.end('hello')), 1, "is not Headgate's admin API"],
  ];
  for (const [rule, address, code, message] of cases) {
    expect(await run(['reset', rule, 'acme', '--admin', address])).toMatchObject({
      code,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  }
});
