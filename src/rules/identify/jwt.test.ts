import fc from 'fast-check';
import { CompactSign, jwtVerify } from 'jose';
import { expect, test } from 'vitest';
import { TokenVerifier } from './jwt.js';

const SECRET = 'a secret of at least thirty-two bytes';
const KEY = new TextEncoder().encode(SECRET);
const NOW = 1_800_000_000;
const clock = { now: () => 0, wallNow: () => NOW * 1000 };

const mostly = (usual, ...odd) => fc.oneof({ arbitrary: usual, weight: 6 }, fc.constantFrom(...odd));
const time = mostly(
  fc.constantFrom(-31, -30, -29, 0, 30, 31).map((offset) => NOW + offset),
  null,
  `${NOW}`,
  true,
);
const name = mostly(fc.constant('ours'), 'theirs', ['theirs', 'ours'], ['theirs'], [['ours']], null, 1);
const claims = fc.record({ iss: name, aud: name, iat: time, nbf: time, exp: time }, { requiredKeys: [] });
const checks = fc.record(
  { issuer: fc.constant(['ours']), audience: fc.constant(['other', 'ours']), algorithms: fc.constant(['HS256']) },
  { requiredKeys: [] },
);

test("accepts the same tokens as jose's own checks of claims", async () => {
  const property = fc.asyncProperty(
    claims,
    checks,
    fc.constantFrom('HS256', 'HS512'),
    async (payload, options, alg) => {
      const token = await new CompactSign(Buffer.from(JSON.stringify(payload))).setProtectedHeader({ alg }).sign(KEY);
      const expected = await jwtVerify(token, KEY, {
        ...options,
        currentDate: new Date(NOW * 1000),
        clockTolerance: 30,
      }).then(
        () => 'verified',
        () => 'none',
      );
      const verifier = new TokenVerifier({ secret: SECRET, ...options }, clock, () => {});
      expect((await verifier.verify(token)).kind).toBe(expected);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});
