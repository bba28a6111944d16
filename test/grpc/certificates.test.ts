import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { rateLimit } from '../../src/adapters/grpc/index.js';
import { COPIES, codes, connect, grpc, serve } from './support.js';

const { OK, RESOURCE_EXHAUSTED, UNAUTHENTICATED, INTERNAL } = grpc.status;
const OPENSSL = findProgram('openssl');
const ONE = { limit: 1, per: '1h' };

describe.skipIf(!OPENSSL)('client certificates', () => {
  let dir;
  const read = (file) => readFileSync(join(dir, file));

  beforeAll(() => {
    dir = mkdtempSync(join(tmpdir(), 'headgate-'));
    const issue = (name, more = '') => {
      const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem ${more}`;
      execFileSync(OPENSSL, request.trim().split(' '), { cwd: dir, stdio: 'ignore' });
    };
    const signed = (names) => `-CA ca.pem -CAkey ca.key -addext subjectAltName=${names}`;
    issue('ca');
    issue('server', signed('DNS:localhost'));
    issue('billing', signed('URI:spiffe://shop.test/billing'));
    issue('search', signed('DNS:search.shop.test'));
  });
  afterAll(() => rmSync(dir, { recursive: true }));

  async function serveTls(options, verify = true, tools = { grpc, serve, connect }) {
    const identity = [{ private_key: read('server.key'), cert_chain: read('server.pem') }];
    const credentials = tools.grpc.ServerCredentials.createSsl(read('ca.pem'), identity, verify);
    const address = await tools.serve([rateLimit(options)], {}, { credentials });
    return (name) =>
      tools.connect(address, {
        credentials: tools.grpc.credentials.createSsl(read('ca.pem'), read(`${name}.key`), read(`${name}.pem`)),
        'grpc.ssl_target_name_override': 'localhost',
      });
  }

  it('are a key, over any connection', async () => {
    const as = await serveTls({ ...ONE, key: 'certificate' });
    expect(await codes(as('billing'), 1)).toEqual([OK]);
    expect(await codes(as('search'), 1)).toEqual([OK]);
    expect(await codes(as('billing'), 1)).toEqual([RESOURCE_EXHAUSTED]);
  });

  it('name a caller, and so its tier', async () => {
    const as = await serveTls({
      key: 'caller',
      callers: { billing: { certificates: 'spiffe://shop.test/billing', tier: 'inner' } },
      tiers: { inner: { rate: { ...ONE, limit: 2 } }, outer: { rate: ONE } },
      defaultTier: 'outer',
    });
    expect(await codes(as('billing'), 3)).toEqual([OK, OK, RESOURCE_EXHAUSTED]);
    expect(await codes(as('search'), 2)).toEqual([OK, RESOURCE_EXHAUSTED]);
  });

  it('count for nothing unless the server verifies them', async () => {
    const options = { ...ONE, key: 'certificate', onMissingKey: 'deny' };
    expect(await codes((await serveTls(options, false))('billing'), 1)).toEqual([UNAUTHENTICATED]);
    expect(await codes(connect(await serve([rateLimit(options)])), 1)).toEqual([UNAUTHENTICATED]);
  });

  it('need a grpc-js that shows them, which other callers do not', async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const [, older] = COPIES;
    const byCertificate = await serveTls({ ...ONE, key: 'certificate' }, true, older);
    expect(await older.codes(byCertificate('billing'), 1)).toEqual([INTERNAL]);
    expect(logged.mock.calls[0][1].message).toMatch(/upgrade it to 1\.14/);
    const byKey = await serveTls({ ...ONE, key: 'caller', callers: { acme: { apiKeys: 'key-of-acme' } } }, true, older);
    expect(await older.codes(byKey('billing'), 1)).toEqual([OK]);
  });
});
