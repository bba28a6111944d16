import type { InterceptorOptions, NextCall } from '@grpc/grpc-js';
import { checkFields, readOptionalFunction } from '../../base/options.js';
import { ClientEngine } from '../../client/engine.js';
import { readSettings } from '../../client/settings.js';
import type { ClientInterceptor, ClientInterceptorOptions } from './api.js';
import { ClientCall } from './client-call.js';

const FIELDS = ['retry', 'throttle', 'breaker', 'limiter', 'gate', 'clock', 'random', 'perCall'];

/**
 * A client interceptor that paces calls, retries what is safe within a budget, and holds back from a server that is
 * failing. Make one for each target.
 *
 * @example
 * new Orders(address, credentials, { interceptors: [createClientInterceptor()] });
 */
export function createClientInterceptor(options: ClientInterceptorOptions = {}): ClientInterceptor {
  checkFields('createClientInterceptor()', options, FIELDS);
  const { perCall, ...settings } = options;
  readOptionalFunction('perCall', perCall);
  const engine = new ClientEngine(readSettings(settings));
  const { on, stats } = engine.runner();
  const intercept = (callOptions: InterceptorOptions, nextCall: NextCall): ClientCall =>
    new ClientCall(engine, perCall, callOptions, nextCall);
  return Object.assign(intercept, { on, stats });
}
