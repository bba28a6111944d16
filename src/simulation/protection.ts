import type { PromiseGate, Ticket } from '../backpressure/gate/index.js';
import type { Clock } from '../base/clock.js';
import type { SyncLimiter } from '../limiter/api.js';
import type { Endpoint } from './endpoint.js';

export function behindGate(gate: PromiseGate, service: Endpoint): Endpoint {
  return (attempt, reply) => {
    const proceed = (ticket: Ticket): void => {
      if (ticket.refusal !== undefined) {
        reply(ticket.refusal);
        return;
      }
      service(attempt, (refusal) => {
        if (attempt.abandoned) ticket.abandon();
        else ticket.release(refusal === undefined ? 'success' : 'overload');
        reply(refusal);
      });
    };
    const ticket = gate.enter(attempt);
    if (ticket.state !== 'waiting') {
      proceed(ticket);
      return;
    }
    ticket.onDecided = proceed;
    attempt.onAbandon = () => ticket.withdraw();
  };
}

export function behindLimiter(limiter: SyncLimiter, service: Endpoint, clock: Clock): Endpoint {
  return (attempt, reply) => {
    const decision = limiter.takeSync(attempt.caller, { cost: attempt.cost });
    if (!decision.allowed) reply(decision);
    else if (decision.delayMs === 0) service(attempt, reply);
    else attempt.onAbandon = clock.after(decision.delayMs, () => service(attempt, reply));
  };
}
