import type { Worker } from 'node:cluster';

/** What `node:cluster` passes with a connection, and what the worker answers. */
interface Note {
  readonly seq?: number;
  readonly ack?: number;
}

/**
 * Closes the connections that were on their way to a worker when it ended. Node keeps each open until the worker says
 * that it has it, so the client would wait for ever and the descriptor would leak. Node has no event for a handover.
 */
export function closeLostHandovers({ process: child }: Worker): void {
  const underWay = new Map<number | undefined, { close(): void }>();
  const send = child.send.bind(child) as (...args: unknown[]) => boolean;
  child.send = (message: unknown, ...rest: unknown[]) => {
    const { seq } = message as Note;
    if (seq !== undefined && rest[0]) underWay.set(seq, rest[0] as { close(): void });
    return send(message, ...rest);
  };
  child.on('internalMessage', ({ ack }: Note) => underWay.delete(ack));
  child.once('exit', () => {
    for (const connection of underWay.values()) connection.close();
  });
}
