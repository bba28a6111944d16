// The services behind the soak's gateways. One speaks HTTP/1.1 and WebSocket, and the other gRPC. They run on a thread
// of their own: Node accepts one connection in each turn of its event loop, and the turns of the load's loop are long.
import { Buffer } from 'node:buffer';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import * as grpc from '@grpc/grpc-js';
import { WebSocketServer } from 'ws';
import { echoing, startEcho } from '../test/grpc/echo.js';
import { work } from './soak-policy.js';

export class Upstreams {
  #thread;

  /** Resolves to their URLs. */
  async start() {
    this.#thread = new Worker(new URL(import.meta.url));
    return (await once(this.#thread, 'message'))[0];
  }

  async openCalls() {
    this.#thread.postMessage('count');
    return (await once(this.#thread, 'message'))[0];
  }

  stop() {
    return this.#thread?.terminate();
  }
}

/** Counts the connections on which an HTTP server has a call open. */
export async function openConnections(server) {
  server.closeIdleConnections();
  await sleep(500);
  return promisify(server.getConnections).call(server);
}

async function serve() {
  const http = createServer((request, response) => {
    const bytes = request.headers['x-bytes'];
    return bytes === undefined ? work(request, response) : response.end(Buffer.alloc(Number(bytes)));
  });
  new WebSocketServer({ server: http }).on('connection', (socket) =>
    socket.on('error', () => {}).on('message', (data) => socket.send(data)),
  );
  await once(http.listen(0, '127.0.0.1'), 'listening');
  let chats = 0;
  const Chat = (call) => {
    chats++;
    // grpc-js emits this event whenever a call is over, however it has ended.
    echoing.Chat(call.once('cancelled', () => chats--));
  };
  const { address } = await startEcho(grpc, [], { Chat });
  parentPort.on('message', async () => parentPort.postMessage((await openConnections(http)) + chats));
  parentPort.postMessage({ upstream: `http://127.0.0.1:${http.address().port}`, grpcUpstream: `http://${address}` });
}

if (!isMainThread) await serve();
