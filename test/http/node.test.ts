import { nodeFront } from './fronts.js';
import { enforcesPolicies, takesCode } from './suite/index.js';

enforcesPolicies(nodeFront);
takesCode(nodeFront);
