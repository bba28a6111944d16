// Uploads up to 320 MiB as fast as it is allowed to, and answers each message from its parent with its count so far.
import { once } from 'node:events';
import grpc from '@grpc/grpc-js';
import { echoClient } from './echo.js';

const call = echoClient(grpc, process.argv[2]).Upload(() => process.exit());
const note = { padding: Buffer.alloc(16_384) };
let sent = 0;
process.on('message', () => process.send(sent));
for (; sent < 20_000; sent++) if (!call.write(note)) await once(call, 'drain');
