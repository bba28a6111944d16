import { gatewayFront } from './fronts.js';
import { enforcesPolicies } from './suite/index.js';

enforcesPolicies(gatewayFront);
