import { describe } from 'vitest';
import { enforcesPolicies, takesCode } from '../suite/index.js';
import { nestFront, onExpress, onFastify } from './nest-fronts.js';

describe.each([
  ['Express', nestFront(onExpress)],
  ['Fastify', nestFront(onFastify)],
])('on %s', (_platform, front) => {
  enforcesPolicies(front);
  takesCode(front);
});
