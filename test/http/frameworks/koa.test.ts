import { enforcesPolicies, takesCode } from '../suite/index.js';
import { koaFront } from './koa-front.js';

enforcesPolicies(koaFront);
takesCode(koaFront);
