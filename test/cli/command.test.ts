// These tests run the built command as a user does.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { run, startServing, tempFolder, writePolicy } from '../support/command.js';
import { call, eventually, httpServer } from '../support/http.js';

const EXAMPLE = 'examples/headgate.yaml';
const KEYS = { HOBBY_KEY: 'hunter1', ACME_KEY: 'hunter2', GLOBEX_KEY: 'hunter3' };
const ANY_PORT = ['--listen', '127.0.0.1:0'];

describe('serve', () => {
  test('with --limit 10/1m passes exactly 10 of 50 parallel curl calls', async () => {
    const folder = tempFolder();
    let served = 0;
    const upstream = await httpServer((_request, response) => response.end(`served ${++served}`));
    const { url } = await startServing(['--upstream', upstream, '--limit', '10/1m']);
    // One curl makes all the calls, since starting fifty could outlast the six seconds in which a token comes back.
    const parallel = ['--parallel', '--parallel-immediate', '--parallel-max', '50'];
    await promisify(execFile)(findProgram('curl'), [
      '-q',
      '-si',
      '--noproxy',
      '*',
      ...parallel,
      '-o',
      join(folder, 'curl-#1'),
      `${url}/[1-50]`,
    ]);
    const answers = Array.from({ length: 50 }, (_, index) => readFileSync(join(folder, `curl-${index + 1}`), 'utf8'));
    const refusals = answers.filter((answer) => !/^HTTP\/1.1 200 .*served \d+$/s.test(answer));
    expect([served, refusals.length]).toEqual([10, 40]);
    for (const refusal of refusals) {
      const [, seconds] =
        /^HTTP\/1.1 429 .*Retry-After: ([1-6])\r\nX-RateLimit-Limit: 10\r\nX-RateLimit-Remaining: 0\r\n/s.exec(refusal);
      expect(refusal.split('\r\n\r\n')[1]).toBe(
        `{"error":"rate_limit_exceeded","message":"Too many requests. Please retry after ${seconds} seconds."}`,
      );
    }
  });

  test('runs a policy file, and logs JSON lines', async () => {
    const UPSTREAM = await httpServer((_request, response) => response.writeHead(401).end());
    const { url, child, ended } = await startServing([EXAMPLE, '--no-state'], { ...KEYS, UPSTREAM });
    const { headers } = await call(url, { path: '/api/a', headers: { 'X-API-Key': KEYS.ACME_KEY } });
    expect(headers['x-ratelimit-limit']).toBe('600');
    const logins = await Promise.all(Array.from({ length: 6 }, () => call(url, { path: '/login', method: 'POST' })));
    expect(logins.map(({ status }) => status).sort()).toEqual([401, 401, 401, 401, 401, 429]);
    child.kill('SIGINT');
    const { code, stdout } = await ended;
    expect([
      code,
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).msg),
    ]).toEqual([0, [`Gateway listening on ${url}`, 'Stopping']]);
  });

  async function stoppingWithARequestInFlight() {
    const hanging = [];
    const command = await startServing([
      '--upstream',
      await httpServer((_, response) => hanging.push(response)),
      '--limit',
      '5/s',
    ]);
    const answer = call(command.url).catch((error) => error);
    await eventually(() => expect(hanging).toHaveLength(1));
    command.child.kill('SIGTERM');
    await command.printed(/Stopping/);
    return { ...command, answer, response: hanging[0] };
  }

  test('at SIGTERM lets a request in flight end, and exits with 0', async () => {
    const { response, answer, ended } = await stoppingWithARequestInFlight();
    response.end('whole');
    expect([(await answer).text, (await ended).code]).toEqual(['whole', 0]);
  });

  test('at a second SIGTERM ends at once', async () => {
    const { child, ended } = await stoppingWithARequestInFlight();
    child.kill('SIGTERM');
    expect((await ended).signal).toBe('SIGTERM');
  });

  test('exits with 1 if its port is taken', async () => {
    const taken = await httpServer(() => {});
    const result = await run(['serve', '--upstream', taken, '--limit', '1/s', '--listen', new URL(taken).host]);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/^headgate: .*EADDRINUSE.*\n$/) });
  });

  test('exits with 2 if the policy has no gateway', async () => {
    expect(await run(['serve', writePolicy('rules: []')])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('add a section such as gateway'),
    });
  });

  test.each([
    [['--limit', '10'], '--limit is "10": use AMOUNT/DURATION'],
    [['--limit', '10/60'], '--limit is "10/60": '],
    [['--limit', '1/s', '--listen', 'everywhere'], '--listen is "everywhere": '],
    [['--limit', '1/s', '--upstream', 'no-scheme'], '--upstream is "no-scheme": '],
    [[], 'give either a policy file, or both'],
    [[EXAMPLE], 'give either a policy file, or both'],
  ])('exits with 2 for %j', async (args, message) => {
    const result = await run(['serve', '--upstream', await httpServer(() => {}), ...ANY_PORT, ...args]);
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  });
});

describe('check', () => {
  test('says what each rule does, and shows no key', async () => {
    const { code, stdout } = await run(['check', EXAMPLE], KEYS);
    expect(code).toBe(0);
    expect(stdout).toMatch(/is valid\..*Rule api.*Tier free \(the default\).*Rule login.*At most 5 in any 15 minutes/s);
    expect(stdout).not.toContain('hunter');
  });

  test('exits with 2, and gives every error its line', async () => {
    const file = writePolicy('rules:\n  - name: a\n    limt: 5\n    per: 60\n');
    const { code, stdout, stderr } = await run(['check', file]);
    expect([code, stdout]).toEqual([2, '']);
    expect(stderr.replaceAll(file, '').match(/^\S+ \S+/gm)).toEqual([
      ':2:5: rules[0].limit',
      ':3:5: rules[0].limt',
      ':4:5: rules[0].per',
    ]);
  });
});

test.each([
  [['--help'], 0, 'stdout', /serve.*check.*demo/s],
  [['--version'], 0, 'stdout', /^\d+\.\d+\.\d+/],
  [[], 2, 'stderr', /Usage/],
  [['chekc'], 2, 'stderr', /Did you mean check/],
  [['check'], 2, 'stderr', /missing required argument/],
  [['check', 'absent.yaml'], 2, 'stderr', /^absent\.yaml:1:1: The file cannot be read/],
  [['demo', '--duration', '5'], 2, 'stderr', /--duration is "5": /],
])('headgate %j exits with %i', async (args, code, stream, message) => {
  expect(await run(args)).toMatchObject({ code, [stream]: expect.stringMatching(message) });
});
