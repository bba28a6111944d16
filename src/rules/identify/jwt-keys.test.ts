import { generateKeyPairSync } from 'node:crypto';
import { exportJWK, exportSPKI, generateKeyPair, jwtVerify, SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { PUBLIC_KEY_ALGORITHMS, publicKeyOf } from './jwt-keys.js';

test.each(PUBLIC_KEY_ALGORITHMS)('imports a key for %s, and for no algorithm of another kind', async (alg) => {
  const { publicKey, privateKey } = await generateKeyPair(alg, { extractable: true });
  const token = await new SignJWT({ sub: 'ann' }).setProtectedHeader({ alg }).sign(privateKey);
  const jwk = await exportJWK(publicKey);
  for (const form of [await exportSPKI(publicKey), jwk, { ...jwk, alg, use: 'sig', key_ops: ['verify'] }]) {
    const importFor = publicKeyOf(form);
    const [key] = await importFor(alg);
    expect((await jwtVerify(token, key)).payload.sub).toBe('ann');
    expect(await importFor(alg === 'ES256' ? 'ES384' : 'ES256')).toEqual([]);
    expect(await importFor('HS256')).toEqual([]);
  }
  const unfit = [
    { ...jwk, use: 'enc' },
    { ...jwk, key_ops: ['encrypt'] },
    { ...jwk, alg: 'RSA-OAEP' },
  ];
  for (const form of [...unfit, await exportJWK(privateKey)]) expect(await publicKeyOf(form)(alg)).toEqual([]);
});

test('leaves out an RSA key that is too short', async () => {
  const { publicKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  expect(await publicKeyOf(publicKey.export({ format: 'jwk' }))('RS256')).toEqual([]);
});
