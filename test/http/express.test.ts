import { expressFront } from './fronts.js';
import { takesCode } from './suite/code.js';
import { enforcesPolicies } from './suite/index.js';

enforcesPolicies(expressFront);
takesCode(expressFront);
