import { invalid } from './errors.js';

export interface ListenAddress {
  readonly host: string;
  readonly port: number;
}

/** `8080`, `:8080`, `0.0.0.0:8080` or `[::1]:8080`. With no host it is loopback, and port 0 is any free one. */
export function readListen(field: string, text: unknown): ListenAddress {
  const [, bracketed, host = bracketed, port] =
    /^(?:(?:\[([\da-f:.]+)\]|([\w.-]+))?:)?(\d{1,5})$/i.exec(String(text)) ?? [];
  if (port === undefined || Number(port) > 65_535) throw invalid(field, text, 'use HOST:PORT, such as 127.0.0.1:8080');
  return { host: host ?? '127.0.0.1', port: Number(port) };
}
