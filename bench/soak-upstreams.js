import { Buffer } from 'node:buffer';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { WebSocketServer } from 'ws';
import { echoing, startEcho } from '../test/grpc/echo.js';
import { work } from './soak-policy.js';

/** Counts the connections on which an HTTP server has a call open. */
export async function openConnections(server) {
  server.closeIdleConnections();
  await sleep(500);
  return promisify(server.getConnections).call(server);
}

/** The services behind the soak's gateways. One speaks HTTP/1.1 and WebSocket, and the other gRPC. */
export class Upstreams {
  #chats = 0;
  #http = createServer((request, response) => {
    const bytes = request.headers['x-bytes'];
    return bytes === undefined ? work(request, response) : response.end(Buffer.alloc(Number(bytes)));
  });

  async start() {
    new WebSocketServer({ server: this.#http }).on('connection', (socket) =>
      socket.on('error', () => {}).on('message', (data) => socket.send(data)),
    );
    await once(this.#http.listen(0, '127.0.0.1'), 'listening');
    const Chat = (call) => {
      this.#chats++;
      // grpc-js emits this event whenever a call is over, however it has ended.
      echoing.Chat(call.once('cancelled', () => this.#chats--));
    };
    this.echo = await startEcho(grpc, [], { Chat });
    return { upstream: `http://127.0.0.1:${this.#http.address().port}`, grpcUpstream: `http://${this.echo.address}` };
  }

  async openCalls() {
    return (await openConnections(this.#http)) + this.#chats;
  }

  stop() {
    this.#http.close().closeAllConnections();
    this.echo?.server.forceShutdown();
  }
}
