// Compiled, never run: the interceptors must fit a copy of grpc-js that is not ours.
import * as ours from '@grpc/grpc-js';
import * as theirs from 'grpc-js-oldest';
import { createClientInterceptor, limitMessages, rateLimit, rateLimitOf } from '../../src/adapters/grpc/index.js';

const interceptors = [
  rateLimit({ limit: 1, per: '1s', key: ({ metadata }) => metadata.get('user')[0]?.toString() }),
  limitMessages<{ data: Buffer }>({ limit: 1, per: '1s', cost: ({ message }) => message.data.length }),
];
new ours.Server({ interceptors });
new theirs.Server({ interceptors });

const polite = createClientInterceptor({ perCall: ({ path }) => ({ key: path }) });
new ours.Client('', ours.credentials.createInsecure(), { interceptors: [polite] });
new theirs.Client('', theirs.credentials.createInsecure(), { interceptors: [polite] });

export const remaining = (call: theirs.ServerUnaryCall<object, object>) => rateLimitOf(call)?.remaining;

// @ts-expect-error: a call has no message yet
rateLimit({ limit: 1, per: '1s', cost: ({ message }) => message.length });
// @ts-expect-error: messages pass no gate
limitMessages({ limit: 1, per: '1s', gate: {} });
