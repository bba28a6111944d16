import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createProvider } from '../examples/jobs/llm-budgets/provider.js';
import { openConnections } from './soak-upstreams.js';

/** An answer is sent in so many parts, spread over the request's `x-ms`. */
const PARTS = 3;

/** The mock LLM provider behind the soak's gateway on PostgreSQL. */
export class Provider {
  /** What the provider has billed for each call, in dollars, by the call's `x-call`. */
  bills = new Map();
  #http = createServer((request, response) => this.#answer(request, response));

  /** Resolves to its URL. */
  async start() {
    await once(this.#http.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${this.#http.address().port}`;
  }

  openCalls() {
    return openConnections(this.#http);
  }

  stop() {
    this.#http.close().closeAllConnections();
  }

  #answer(request, response) {
    const { 'x-call': id, 'x-ms': ms, 'x-status': status } = request.headers;
    if (status !== undefined) return response.writeHead(Number(status)).end('{"error":{"type":"api_error"}}');
    const { handle, bill } = createProvider(async (_response, pieces) => {
      this.bills.set(id, (this.bills.get(id) ?? 0) + bill.billionths / 1e9);
      const size = Math.ceil(pieces.length / PARTS);
      while (pieces.length > 0) {
        await sleep(ms / PARTS);
        response.write(pieces.splice(0, size).join(''));
      }
      response.end();
    });
    return handle(request, response);
  }
}
