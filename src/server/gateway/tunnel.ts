import { Buffer } from 'node:buffer';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { HttpRefusal } from '../../signals/refusal.js';
import { readWebSocketFrame } from './pacing/framing.js';
import type { PacedStream } from './pacing/pacer.js';
import { GRACE_MS, type StreamPacing } from './pacing/stream-pacing.js';

const CLOSE_FRAME = 0x88;
const POLICY_VIOLATION = 1008;
const TRY_AGAIN_LATER = 1013;

/** Passes a WebSocket's bytes both ways, each at its reader's pace, until one side ends or both fall silent. */
export function tunnel(client: Socket, upstream: Socket, idleMs: number, pacing: StreamPacing | undefined): void {
  client.setTimeout(idleMs, () => client.destroy());
  client.once('close', () =>
    upstream
      .setTimeout(idleMs, () => upstream.destroy())
      .resume()
      .destroySoon(),
  );
  if (pacing === undefined) {
    upstream.on('error', () => client.destroy()).once('close', () => client.resume().destroySoon());
    client.pipe(upstream).pipe(client);
  } else pipeThroughPacers(client, upstream, pacing);
}

/** If a limit runs out, the upstream's connection is ended, and the client gets a closing frame that says why. */
function pipeThroughPacers(client: Socket, upstream: Socket, pacing: StreamPacing): void {
  let refusal: HttpRefusal | undefined;
  const stop = (given: HttpRefusal, pacer: PacedStream): void => {
    refusal ??= given;
    client.unpipe().resume();
    if (pacer !== toClient) setTimeout(endToClient, GRACE_MS).unref();
    // What has been paid for still goes on, and is followed by the end of the stream.
    if (pacer.destroyed) client.destroy();
    else pacer.push(null);
  };
  const endToClient = (): void => {
    upstream.unpipe().resume();
    toClient.end();
  };
  const toClient = pacing.toClient(readWebSocketFrame, stop);
  const fromClient = pacing.fromClient(readWebSocketFrame, stop);
  fromClient.reduce<Readable>((source, pacer) => source.pipe(pacer), client).pipe(upstream);
  upstream.on('error', () => {}).once('close', endToClient);
  upstream.pipe(toClient).pipe(client, { end: false });
  toClient.once('end', () => {
    if (refusal !== undefined && toClient.isBetweenFrames) client.write(closingFrame(refusal));
    // To close with bytes unread is a reset, which could destroy the last frames before the client has read them.
    client.unpipe().resume().end();
    client.once('finish', () => setTimeout(() => client.destroy(), GRACE_MS).unref());
  });
}

/** A closing frame has room for a reason of 123 bytes, and the gateway's messages are shorter. */
function closingFrame({ status, message }: HttpRefusal): Buffer {
  const code = status === 429 ? POLICY_VIOLATION : TRY_AGAIN_LATER;
  return Buffer.concat([Buffer.from([CLOSE_FRAME, 2 + message.length, code >> 8, code & 0xff]), Buffer.from(message)]);
}
