import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findProgram } from '../../scripts/programs.js';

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
