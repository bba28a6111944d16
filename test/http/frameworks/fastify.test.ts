import { enforcesPolicies, takesCode } from '../suite/index.js';
import { fastifyFront } from './fastify-front.js';

enforcesPolicies(fastifyFront);
takesCode(fastifyFront);
