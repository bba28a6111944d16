import { expressFront } from './fronts.js';
import { enforcesPolicies, takesCode } from './suite/index.js';

enforcesPolicies(expressFront);
takesCode(expressFront);
