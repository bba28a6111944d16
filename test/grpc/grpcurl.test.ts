import { execFile } from 'node:child_process';
import { dirname } from 'node:path';
import { expect, it } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { rateLimit } from '../../src/adapters/grpc/index.js';
import { manualClock } from '../../src/index.js';
import { PROTO } from './echo.js';
import { serve } from './support.js';

const GRPCURL = findProgram('grpcurl');

it.skipIf(!GRPCURL)('grpcurl shows the status and its details', async () => {
  const address = await serve([rateLimit({ limit: 1, per: '2500ms', clock: manualClock(0) })]);
  const protos = ['-import-path', dirname(PROTO), '-proto', 'echo.proto', '-proto', 'details.proto'];
  const args = ['-v', '-plaintext', ...protos, '-d', '{"text":"hi"}'];
  const run = () =>
    new Promise((resolve) =>
      execFile(GRPCURL, [...args, address, 'test.Echo/Unary'], (_, out, errors) => resolve(out + errors)),
    );
  expect(await run()).toContain('"text": "hi"');
  const shown = await run();
  expect(shown).toContain('Code: ResourceExhausted');
  expect(shown).toContain('Message: Too many requests. Please retry after 3 seconds.');
  expect(shown).toMatch(/Response headers received:\s+\(empty\)/);
  expect(shown).toContain('grpc-retry-pushback-ms: 2500');
  expect(shown).toMatch(/google\.rpc\.RetryInfo",\s+"retryDelay": "2\.500s"/);
  expect(shown).toContain('"reason": "RATE_LIMIT_EXCEEDED"');
});
