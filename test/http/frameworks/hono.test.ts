import { describe } from 'vitest';
import { enforcesPolicies, takesCode } from '../suite/index.js';
import { honoFront, nodeServer, standardServer } from './web-fronts.js';

// In this order, since Hono's server puts its own Response in place of the standard one.
describe.each([
  ['with the standard objects alone', honoFront(standardServer)],
  ['on Node', honoFront(nodeServer)],
])('%s', (_where, front) => {
  enforcesPolicies(front);
  takesCode(front);
});
