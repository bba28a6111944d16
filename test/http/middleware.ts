import { onTestFinished, vi } from 'vitest';
import { memoryStore } from '../../src/index.js';

/**
 * A front that runs in the service's process, from:
 * - `rateLimit(options)`, the adapter;
 * - `mount(limits, service)`, which gives a URL, and answers an error with 500 and its message;
 * - `refuseWith(textOf)`, a `refuse` option in the framework's manner;
 * - `read(request)`, the `url` and `headers` of what the user's functions are given;
 * - `jsonType` and `badPaths`, if the framework spells the one its own way, or answers the other with 400 itself;
 * - `resolvesDots`, if neither the rules nor the service ever see a dot segment.
 */
export function middleware(front) {
  return {
    read: (request) => request,
    ...front,
    start({ store, ...policy }, { clock, warn }, service) {
      watchWarnings(warn);
      return front.mount([front.rateLimit({ policy: { ...policy, store: memoryStore(store) }, clock })], service);
    },
  };
}

export function watchWarnings(warn = () => {}) {
  const spy = vi.spyOn(console, 'warn').mockImplementation(warn);
  onTestFinished(() => spy.mockRestore());
  return spy.mock.calls;
}

/** Stands in for `rateLimit` where the framework, and not the user, makes the limiter: `connect` is given that. */
export function deferred(options) {
  const listeners = [];
  return {
    options,
    on: (...listener) => listeners.push(listener),
    connect(limit) {
      for (const listener of listeners) limit.on(...listener);
    },
  };
}

/** Runs a node:http handler for a framework that wants its answer as a value. */
export function responseOf(service, { url, headers }, rateLimit) {
  return new Promise((resolve, reject) => {
    let status = 200;
    let writer;
    const response = {
      writeHead(code) {
        status = code;
        return response;
      },
      write(text) {
        if (!writer) {
          const { readable, writable } = new TransformStream();
          writer = writable.getWriter();
          resolve(new Response(readable, { status }));
        }
        writer.write(Buffer.from(text)).catch(() => {});
      },
      end(text = '') {
        if (writer) writer.close().catch(() => {});
        else resolve(new Response(text, { status }));
        return response;
      },
      destroy() {
        reject(new Error('broken off'));
        return response;
      },
    };
    Promise.resolve(service({ url, headers, rateLimit }, response)).catch(reject);
  });
}
