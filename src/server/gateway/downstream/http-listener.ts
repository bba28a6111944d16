import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Clock } from '../../../base/clock.js';
import { readListen } from '../../../base/listen.js';
import type { GatewayConfig } from '../../../policy/gateway-schema.js';
import { clientSettings, type DownstreamSettings } from '../../../policy/gateway-settings.js';
import { ListenerTls } from '../../listener-tls.js';
import type { Log } from '../../log.js';
import { PortBinding } from '../../port-binding.js';
import { SWEEP_MS } from './client-timer.js';
import { ClientPeer, type Downstream } from './downstream.js';
import { Http1Connections } from './http1-connections.js';
import type { RequestMode } from './http1-downstream.js';
import { Http2Connections } from './http2-connections.js';
import { detectProtocol } from './preface.js';
import { respondOn, WebSocketOnlyRequest } from './websocket.js';

/** The port that clients connect to. It serves HTTP/1.1 and HTTP/2, and gives `handle` the requests of both alike. */
export class HttpListener {
  private readonly server: Server;
  private readonly binding: PortBinding;
  private readonly http1 = new Http1Connections();
  private readonly http2: Http2Connections;
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS).unref();
  private readonly address: string;
  private readonly tls: ListenerTls;
  private settings: DownstreamSettings;
  private isClosing = false;

  constructor(config: GatewayConfig, clock: Clock, log: Log, handle: (client: Downstream) => void) {
    this.settings = clientSettings(config);
    this.address = config.listen;
    this.tls = new ListenerTls('gateway', config.tls);
    this.tls.onNewClientCa(() => this.retireConnections());
    this.http2 = new Http2Connections(handle);
    this.server = this.createServer();
    this.divideConnections();
    this.binding = new PortBinding(this.server, clock);
    this.enforce(this.settings);
    const accept = (request: IncomingMessage, response: ServerResponse, mode?: RequestMode): void => {
      const client = this.http1.accept(request, response, mode);
      if (client !== undefined) handle(client);
    };
    this.server
      .on('request', accept)
      // A client that asks first can be refused before it has sent its body.
      .on('checkContinue', (request, response) => accept(request, response, 'continue'))
      .on('upgrade', (request, socket: Socket, early) => {
        const response = respondOn(request, socket, early);
        if (response !== undefined) accept(request, response, 'websocket');
      })
      .on('drop', () => log.warn('connections', 'A connection was refused, since gateway.maxConnections are open'));
  }

  listen(): Promise<string> {
    return this.binding.listen(readListen('gateway.listen', this.address));
  }

  prepare(config: GatewayConfig): () => void {
    const settings = clientSettings(config);
    const switchTls = this.tls.prepare(config.tls);
    return () => {
      this.enforce(settings);
      switchTls();
    };
  }

  async close(): Promise<void> {
    this.isClosing = true;
    this.retireConnections();
    await this.binding.drain();
    clearInterval(this.sweeper);
  }

  private createServer(): Server {
    // The sweep enforces the other timeouts, without the timer that Node would make for each request.
    return this.tls.createHttpServer({
      IncomingMessage: WebSocketOnlyRequest,
      keepAliveTimeout: 0,
      requestTimeout: 0,
      connectionsCheckingInterval: SWEEP_MS,
      ALPNProtocols: ['h2', 'http/1.1', 'http/1.0'],
      handshakeTimeout: this.settings.headersMs,
    });
  }

  /** Takes over the server's new connections, and hands back to it only those that speak HTTP/1.1. */
  private divideConnections(): void {
    const { server } = this;
    const event = this.tls.isOn ? 'secureConnection' : 'connection';
    const http1Listeners = server.listeners(event);
    const serve = (socket: Socket, isHttp2: boolean): void => {
      const address = socket.remoteAddress;
      if (address === undefined) socket.destroy();
      else if (isHttp2) this.http2.add(socket, new ClientPeer(socket, address));
      else {
        this.http1.add(socket, new ClientPeer(socket, address));
        for (const listener of http1Listeners) listener.call(server, socket);
      }
      // This connection was accepted just before the listener closed.
      if (isHttp2 && this.isClosing) this.http2.retire();
    };
    server.removeAllListeners(event).on(event, (socket: Socket) => {
      if (socket instanceof TLSSocket) return serve(socket, socket.alpnProtocol === 'h2');
      const { headersMs, idleMs } = this.settings;
      detectProtocol(socket, Math.min(headersMs, idleMs), (isHttp2) => serve(socket, isHttp2));
    });
  }

  private enforce(settings: DownstreamSettings): void {
    this.settings = settings;
    this.server.maxConnections = settings.maxConnections;
    this.server.headersTimeout = settings.headersMs;
  }

  private retireConnections(): void {
    this.http1.retire();
    this.http2.retire();
  }

  private sweep(): void {
    const now = performance.now();
    this.http1.sweep(now, this.settings);
    this.http2.sweep(now, this.settings);
  }
}
