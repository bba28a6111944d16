import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { systemClock } from '../base/clock.js';
import { AccessLogWriter } from './access-log-writer.js';
import { AccessLog } from './gateway/access-log.js';

test('counts the lines that cannot be written', async () => {
  const removed = mkdtempSync(join(tmpdir(), 'headgate-'));
  rmSync(removed, { recursive: true });
  const warn = vi.fn();
  const writer = new AccessLogWriter({ warn });
  const log = new AccessLog(join(removed, 'access.log'), (batch) => writer.write(batch), systemClock);
  for (const size of [3, 1, 20_000]) {
    for (let count = 0; count < size; count++) {
      log.lines.string('{"path":', '/'.repeat(99));
      log.endLine();
    }
    await log.flush();
  }
  await writer.close();
  expect(warn.mock.lastCall[2]).toMatchObject({ cause: expect.stringContaining('ENOENT'), totalDropped: 20_004 });
});
