// The service that the gRPC tests and benchmarks call.
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { loadSync } from '@grpc/proto-loader';

export const PROTO = fileURLToPath(new URL('echo.proto', import.meta.url));
const ECHO = loadSync(PROTO, { defaults: true })['test.Echo'];

export const echoing = {
  Unary: (call, done) => done(null, call.request),
  Upload(call, done) {
    const texts = [];
    call.on('data', ({ text }) => texts.push(text)).on('end', () => done(null, { text: texts.join() }));
  },
  Download(call) {
    call.write(call.request);
    call.end();
  },
  Chat: (call) => void call.on('data', (note) => call.write(note)).on('end', () => call.end()),
};

/** `grpc` is a copy of grpc-js. */
export async function startEcho(grpc, interceptors, handlers, { credentials, listen = '127.0.0.1:0' } = {}) {
  const server = new grpc.Server({ interceptors });
  server.addService(ECHO, { ...echoing, ...handlers });
  const port = await promisify(server.bindAsync.bind(server))(
    listen,
    credentials ?? grpc.ServerCredentials.createInsecure(),
  );
  return { server, address: listen.replace(/:0$/, `:${port}`) };
}

export function echoClient(grpc, address, { credentials = grpc.credentials.createInsecure(), ...options } = {}) {
  const Client = grpc.makeGenericClientConstructor(ECHO, 'Echo');
  return new Client(address, credentials, { 'grpc.enable_http_proxy': 0, ...options });
}
