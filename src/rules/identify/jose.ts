// Tokens need these parts of jose. Only a policy with a `jwt` section loads this, and bundlers drop the other parts.
export { decodeProtectedHeader } from 'jose/decode/protected_header';
export { JWSSignatureVerificationFailed } from 'jose/errors';
export { compactVerify } from 'jose/jws/compact/verify';
export { decodeJwt } from 'jose/jwt/decode';
