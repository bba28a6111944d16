import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { rateLimit } from '../../src/adapters/grpc/index.js';
import { makeCertificate } from '../support/certificates.js';
import { COPIES, codes, connect, grpc, serve } from './support.js';

const { OK, RESOURCE_EXHAUSTED, UNAUTHENTICATED, INTERNAL } = grpc.status;
const OPENSSL = findProgram('openssl');
const ONE = { limit: 1, per: '1h' };

describe.skipIf(!OPENSSL)('client certificates', () => {
  let ca;
  let pairs;

  beforeAll(() => {
    ca = makeCertificate('ca');
    pairs = {
      server: makeCertificate('server', ca, 'DNS:localhost'),
      billing: makeCertificate('billing', ca, 'URI:spiffe://shop.test/billing'),
      search: makeCertificate('search', ca, 'DNS:search.shop.test'),
    };
  });

  async function serveTls(options, verify = true, tools = { grpc, serve, connect }) {
    const identity = [{ private_key: Buffer.from(pairs.server.key), cert_chain: Buffer.from(pairs.server.cert) }];
    const credentials = tools.grpc.ServerCredentials.createSsl(Buffer.from(ca.cert), identity, verify);
    const address = await tools.serve([rateLimit(options)], {}, { credentials });
    return (name) =>
      tools.connect(address, {
        credentials: tools.grpc.credentials.createSsl(
          Buffer.from(ca.cert),
          Buffer.from(pairs[name].key),
          Buffer.from(pairs[name].cert),
        ),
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
