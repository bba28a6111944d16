import { rateLimit } from 'headgate/fetch';
import { after } from 'next/server';

const beginning = () => new ReadableStream({ start: (stream) => stream.enqueue(new TextEncoder().encode('begun')) });

export const GET = rateLimit(
  { algorithm: 'concurrent', limit: 1, key: 'global', waitUntil: after },
  (request) => new Response(request.nextUrl.searchParams.has('stream') ? beginning() : 'served'),
);
