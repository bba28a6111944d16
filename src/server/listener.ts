import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { ListenAddress } from '../base/listen.js';

const DRAIN_MS = 25_000;
const IDLE_CHECK_MS = 50;

/** Starts an HTTP server, and stops it gently. */
export class Listener {
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();

  constructor(server: Server) {
    this.server = server;
    server.on('connection', (socket) => {
      this.sockets.add(socket);
      socket.once('close', () => this.sockets.delete(socket));
    });
  }

  /** Resolves to the URL that it listens on. */
  async listen({ host, port }: ListenAddress): Promise<string> {
    await once(this.server.listen(port, host), 'listening');
    const { address, family, port: bound } = this.server.address() as AddressInfo;
    return `http://${family === 'IPv6' ? `[${address}]` : address}:${bound}`;
  }

  /** Stops accepting, lets requests in flight end, and cuts off those that take too long. */
  async drain(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    const closeIdle = setInterval(() => this.closeIdle(), IDLE_CHECK_MS);
    const cutOff = setTimeout(() => this.server.closeAllConnections(), DRAIN_MS);
    await closed;
    clearInterval(closeIdle);
    clearTimeout(cutOff);
  }

  private closeIdle(): void {
    this.server.closeIdleConnections();
    // Browsers and load balancers open connections ahead of need, and Node takes those for busy.
    for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
  }
}
