// This file translates verdicts to the standard `Response`.
import type { Eventually } from '../base/eventually.js';
import type { BriefVerdict } from '../rules/respond/verdict.js';
import type { Settlement } from '../rules/settle/settlement.js';
import type { HttpRefusal } from '../signals/refusal.js';
import { toRecord } from '../signals/response-headers.js';
import { isListHeader } from './headers.js';
import { reportResponse } from './node-http.js';
import type { WebRequest } from './web-request.js';

export function refusalResponse({ status, type, body }: HttpRefusal, headers: readonly string[]): Response {
  const record = toRecord(headers);
  record['Content-Type'] = type;
  return new Response(body, { status, headers: record });
}

/** A handler that upgrades to a WebSocket returns a 101, which must reach the runtime unchanged, or on Bun nothing. */
export function isRegularResponse(response: Response | undefined): response is Response {
  return response !== undefined && response?.status >= 200;
}

/** Adds headers to a response, or to a copy if it is immutable, as those from `fetch` and `Response.redirect` are. */
export function withHeaders(response: Response, headers: readonly string[]): Response {
  try {
    addHeaders(response.headers, headers);
    return response;
  } catch {
    const copy = new Response(response.body, response);
    addHeaders(copy.headers, headers);
    return copy;
  }
}

function addHeaders(target: Headers, headers: readonly string[]): void {
  for (let i = 0; i < headers.length; i += 2) {
    const [name, value] = [headers[i] as string, headers[i + 1] as string];
    if (!isListHeader(name)) target.set(name, value);
    // A response with no body may be one that the application sends again and again.
    else if (!target.get(name)?.includes(value)) target.append(name, value);
  }
}

/** Reports the response's progress to the verdict. A tracker that it returns must be told the handler's outcome. */
export function trackResponse(verdict: BriefVerdict, request: WebRequest<unknown>): ResponseTracker | undefined {
  if (!verdict.settlement.awaitsResponse) return undefined;
  if (request.response === undefined) return new ResponseTracker(verdict.settlement, request);
  reportResponse(request.response, verdict);
  return undefined;
}

/**
 * This is the last resort for a body that is neither read nor cancelled, as when other middleware sends another
 * instead.
 */
let droppedBodies: FinalizationRegistry<ResponseTracker> | undefined;

/** Finishes a settlement exactly once, and before the response ends, after which a serverless instance may be frozen. */
export class ResponseTracker {
  private readonly settlement: Settlement;
  /** The request itself is not kept, because it would stop the body from being garbage-collected. */
  private readonly sendsBody: boolean;
  private status: number | undefined = undefined;
  private ended = false;
  private work: Eventually<unknown> = undefined;

  constructor(settlement: Settlement, request: WebRequest<unknown>) {
    this.settlement = settlement;
    this.sendsBody = request.method !== 'HEAD';
    request.whenGone(() => this.end());
  }

  /** Resolves to the response to send in place of the handler's. */
  async responded<Result extends Response | undefined>(response: Result): Promise<Result | Response> {
    this.status = response?.status ?? 101;
    if (!this.ended) this.settlement.begin(this.status);
    // The body is watched only while a slot is held, because that costs a runtime its fast paths for text and files.
    if (this.settlement.holdsSlot && !this.ended && this.sendsBody && isRegularResponse(response)) {
      // The order matters: Bun notes a file's type when the headers are first read, and cannot once the body is taken.
      const { headers, status, statusText, body } = response;
      if (body?.locked === false)
        return withTextTypeOnBun(new Response(trackedBody(body, this), { headers, status, statusText }));
    }
    await this.end();
    return response;
  }

  /**
   * The charge stands, because the status that the runtime gives an error is unknown. Next.js answers some with 401.
   */
  async failed(): Promise<undefined> {
    if (!this.ended) this.settlement.begin(500);
    await this.end();
  }

  end(): Eventually<unknown> {
    if (!this.ended) {
      this.ended = true;
      this.work = this.settlement.finish(this.status);
    }
    return this.work;
  }
}

/** Bun sets a text body's type only as it sends it, and sets none for a stream, so a browser might take it for HTML. */
function withTextTypeOnBun(response: Response): Response {
  const lost = 'Bun' in globalThis && !response.headers.has('Content-Type');
  if (lost) response.headers.set('Content-Type', 'text/plain;charset=utf-8');
  return response;
}

function trackedBody(body: ReadableStream<Uint8Array>, tracker: ResponseTracker): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  const stream = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await reader.read().catch(async (error) => {
          await tracker.end();
          throw error;
        });
        if (!done) return controller.enqueue(value);
        await tracker.end();
        controller.close();
      },
      async cancel(reason) {
        await Promise.all([tracker.end(), reader.cancel(reason)]);
      },
    },
    // With room for one chunk more, a body of one chunk reaches its end whether or not anyone reads it.
    { highWaterMark: 2 },
  );
  droppedBodies ??= new FinalizationRegistry(endDropped);
  droppedBodies.register(stream, tracker);
  return stream;
}

function endDropped(tracker: ResponseTracker): void {
  void tracker.end();
}
