import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { manualClock } from '../../src/index.js';
import { policyFile } from '../../src/policy/schema.js';
import { serve } from '../../src/server/serve.js';
import { call, httpServer } from '../support/http.js';
import { clientOf, START } from './site.js';

/** A gateway on a clock that stands still. `section` is its section of the policy, or its one route. */
export async function startProxy(section, rest = {}) {
  const policyOf = (section, rest) => {
    const gateway = { listen: '127.0.0.1:0', ...(section.routes ? section : { routes: [section] }) };
    return policyFile.parse({ rules: [], ...rest, gateway });
  };
  const [clock, warnings] = [manualClock(START), []];
  const warn = (_topic, message, fields) => warnings.push({ message, ...fields });
  const service = await serve(policyOf(section, rest), { info() {}, error() {}, warn }, clock);
  // Not awaited, since it waits for connections that later hooks close.
  onTestFinished(() => void service.close());
  return {
    ...clientOf(service.url),
    clock,
    warnings,
    close: service.close,
    /** Resolves to the reason, if it fails. */
    async reload(next, nextRest = rest) {
      await service.reload(async () => policyOf(next, nextRest));
      return service.reloadError?.message;
    },
    /** The bodies of `count` requests, sent one after another. */
    async answers(count, options) {
      const bodies = [];
      while (bodies.length < count) bodies.push((await call(service.url, options)).text);
      return bodies.join('');
    },
  };
}

/** A handler that answers with what it was sent. */
export async function reflect(request, response) {
  const { method, url, headers, socket } = request;
  const body = await text(request).catch(() => undefined);
  response.end(JSON.stringify({ method, url, headers, body, port: socket.remotePort }));
}

export const mirror = () => httpServer(reflect);
export const seen = async (url, options) => JSON.parse((await call(url, options)).text);
export const named = (name) => httpServer((_request, response) => response.end(name));

/** `{ cert, key }` as PEM. With no `issuer` it is an authority; `names` are its alternative names. */
export function makeCertificate(commonName, issuer, names) {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-'));
  const openssl = (options, input) =>
    execFileSync(findProgram('openssl'), options.split(' '), { cwd: folder, input, stdio: 'pipe' }).toString();
  try {
    if (issuer) {
      openssl('x509 -out ca.pem', issuer.cert);
      openssl('pkey -out ca.key', issuer.key);
    }
    const options = [
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -subj /CN=${commonName}`,
      ...(issuer ? ['-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE'] : []),
      ...(names ? [`-addext subjectAltName=${names}`] : []),
    ];
    return { cert: openssl(options.join(' ')), key: readFileSync(join(folder, 'key.pem'), 'utf8') };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
