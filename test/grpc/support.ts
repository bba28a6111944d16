import * as newest from '@grpc/grpc-js';
import * as oldest from 'grpc-js-oldest';
import { onTestFinished } from 'vitest';
import { echoClient, startEcho } from './echo.js';

export const KINDS = ['Unary', 'Upload', 'Download', 'Chat'];

/** The user's copy of grpc-js may be any from the oldest that is supported. */
export const COPIES = [
  { copy: 'our copy of grpc-js', ...toolsFor(newest) },
  { copy: 'another, older copy', ...toolsFor(oldest) },
];
export const { grpc, serve, connect, begin, ask, codes } = COPIES[0];

function toolsFor(grpc) {
  async function serve(interceptors, handlers = {}, options = {}) {
    const { server, address } = await startEcho(grpc, interceptors, handlers, options);
    onTestFinished(() => server.forceShutdown());
    return address;
  }

  function connect(address, options = {}) {
    const client = echoClient(grpc, address, options);
    onTestFinished(() => client.close());
    return client;
  }

  /** Starts a call of any kind, and leaves a stream of requests open. `ended` has all that came back. */
  function begin(client, kind = 'Unary', { headers = {}, request = { text: 'hi' }, ...options } = {}) {
    const metadata = new grpc.Metadata();
    for (const [name, value] of Object.entries(headers)) metadata.add(name, value);
    const texts = [];
    const hear = (note) => note && texts.push(note.text);
    const call = client[kind](
      ...(kind === 'Unary' || kind === 'Download' ? [request] : []),
      metadata,
      options,
      ...(kind === 'Unary' || kind === 'Upload' ? [(_, note) => hear(note)] : []),
    );
    let received;
    call.on('data', hear).on('error', () => {});
    call.on('metadata', (metadata) => {
      received = metadata.getMap();
    });
    const ended = new Promise((resolve) =>
      call.on('status', ({ code, details, metadata }) =>
        setImmediate(() => resolve({ code, details, texts, headers: received, trailers: metadata.getMap(), metadata })),
      ),
    );
    return { call, texts, ended };
  }

  function ask(client, kind = 'Unary', options = {}) {
    const { call, ended } = begin(client, kind, options);
    call.end?.({ text: 'hi' });
    return ended;
  }

  /** The codes of calls that are made in turn. */
  async function codes(client, count, kind = 'Unary', options = {}) {
    const seen = [];
    while (seen.length < count) seen.push((await ask(client, kind, options)).code);
    return seen;
  }

  return { grpc, serve, connect, begin, ask, codes };
}

/** Channel options that turn on grpc-js's own retries, with a backoff too long for any test to have waited out. */
export const STOCK_RETRIES = {
  'grpc.service_config': JSON.stringify({
    methodConfig: [
      {
        name: [{ service: 'test.Echo' }],
        retryPolicy: {
          maxAttempts: 5,
          initialBackoff: '3600s',
          maxBackoff: '3600s',
          backoffMultiplier: 1,
          retryableStatusCodes: ['RESOURCE_EXHAUSTED', 'UNAVAILABLE'],
        },
      },
    ],
  }),
};
