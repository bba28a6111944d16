// Requests that go through Node's parser, a framework and Node's response writer, but over connections in memory,
// because the kernel's share of a request varies by more than a middleware costs.
import { Duplex } from 'node:stream';
import { makeKeys } from './keys.js';

const REQUEST = Buffer.from('GET / HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n');
export const CLIENTS = 250;

/** A keep-alive connection from an address of its own. */
class Connection extends Duplex {
  constructor(remoteAddress) {
    super({ decodeStrings: false });
    this.remoteAddress = remoteAddress;
  }

  /** Resolves to the response, which Node writes in one go. */
  call() {
    return new Promise((resolve) => {
      this.answered = resolve;
      this.push(REQUEST);
    });
  }

  setTimeout() {}

  _read() {}

  _writev([{ chunk }], done) {
    done();
    setImmediate(this.answered, chunk);
  }
}

/** Makes a function that sends the next `count` clients' requests at once, and gives the microseconds for each. */
export function connectTo(server) {
  const connections = makeKeys(CLIENTS).map((address) => new Connection(address));
  for (const connection of connections) server.emit('connection', connection);
  let sent = 0;
  const send = () => connections[sent++ % CLIENTS].call();
  return async (status, count = 1) => {
    const start = performance.now();
    const responses = count === 1 ? [await send()] : await Promise.all(Array.from({ length: count }, send));
    const took = (performance.now() - start) * 1000;
    const wrong = responses.find((response) => !response.startsWith(status, 'HTTP/1.1 '.length));
    if (wrong !== undefined) throw new Error(`Expected ${status}, and got ${wrong}`);
    return took / count;
  };
}
