// Runs the drill, and prints how the calls of each phase ended.
//
//   node examples/jobs/order-service/main.js amqp://127.0.0.1:5672 [SECONDS_PER_PHASE]
import { drill } from './drill.js';

const [brokerUrl, seconds = 10] = process.argv.slice(2);
if (brokerUrl === undefined || !(seconds > 0)) throw new Error('Use: node main.js AMQP_URL [SECONDS_PER_PHASE]');
console.dir(await drill(brokerUrl, Number(seconds)), { depth: null });
