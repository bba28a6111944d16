// The peer: a grpc-js server, set up as its guide says, whose handler does nothing.
import { fileURLToPath } from 'node:url';
import { loadPackageDefinition, Server, ServerCredentials } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

const PROTO = fileURLToPath(new URL('../test/decision/rls.proto', import.meta.url));
const { RateLimitService } = loadPackageDefinition(loadSync(PROTO)).envoy.service.ratelimit.v3;

// Channelz is off here as it is in Headgate, so that it explains none of the ratio.
const server = new Server({ 'grpc.enable_channelz': 0 });
server.addService(RateLimitService.service, { ShouldRateLimit: (_call, reply) => reply(null, { overallCode: 1 }) });
server.bindAsync(`127.0.0.1:${process.argv[2]}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
