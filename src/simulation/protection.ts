import type { PromiseGate, Ticket } from '../backpressure/gate/index.js';
import type { Clock } from '../base/clock.js';
import type { SyncLimiter } from '../limiter/api.js';
import type { Callee, Job } from './endpoint.js';

/**
 * What a gate hears when a client gives up. With a `signal`, as in `gate.run`, work that has started keeps its slot.
 * At a `disconnect`, as in HTTP, the slot is freed although the work goes on. A `silent` client tells the gate nothing.
 */
export type Departure = 'signal' | 'disconnect' | 'silent';

export function behindGate(gate: PromiseGate, service: Callee<Job>, departure: Departure): Callee<Job> {
  return (job, reply) => {
    const proceed = (ticket: Ticket): void => {
      if (ticket.refusal !== undefined) {
        reply(ticket.refusal);
        return;
      }
      if (departure === 'disconnect') job.onAbandon = () => ticket.abandon();
      service(job, (refusal) => {
        if (job.abandoned && departure !== 'silent') ticket.abandon();
        else ticket.release(refusal === undefined ? 'success' : 'overload');
        reply(refusal);
      });
    };
    const ticket = gate.enter(job);
    if (ticket.state !== 'waiting') {
      proceed(ticket);
      return;
    }
    ticket.onDecided = proceed;
    if (departure !== 'silent') job.onAbandon = () => ticket.withdraw();
  };
}

export function behindLimiter(limiter: SyncLimiter, service: Callee<Job>, clock: Clock): Callee<Job> {
  return (attempt, reply) => {
    const decision = limiter.takeSync(attempt.caller, { cost: attempt.cost });
    if (!decision.allowed) reply(decision);
    else if (decision.delayMs === 0) service(attempt, reply);
    else attempt.onAbandon = clock.after(decision.delayMs, () => service(attempt, reply));
  };
}
