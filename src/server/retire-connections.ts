import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** A busy client sends a request within this time, and is then told of the close, so that it loses no request. */
const GRACE_MS = 1000;

/**
 * Returns a function that ends the connections which an HTTPS server has open at that time. Each ends with its next
 * response, or after a moment if it is idle.
 */
export function connectionRetirer(server: Server): () => void {
  /** This has each open connection, with its latest response. */
  const open = new Map<Socket, ServerResponse | undefined>();
  const retired = new WeakSet<Socket>();
  server.on('secureConnection', (socket: Socket) => {
    open.set(socket, undefined);
    socket.once('close', () => open.delete(socket));
  });
  server.prependListener('request', ({ socket }: IncomingMessage, response) => {
    if (open.has(socket)) open.set(socket, response);
    if (retired.has(socket)) response.setHeader('Connection', 'close');
  });
  const closeWhenIdle = (socket: Socket): void => {
    const response = open.get(socket);
    if (response === undefined || response.writableFinished) socket.destroySoon();
    else response.once('finish', () => socket.destroySoon());
  };
  return () => {
    for (const [socket, response] of open) {
      retired.add(socket);
      if (response?.headersSent === false) response.setHeader('Connection', 'close');
      setTimeout(closeWhenIdle, GRACE_MS, socket).unref();
    }
  };
}
