import { createLimiter } from 'headgate';

export const runtime = 'edge';

const limiter = createLimiter({ limit: 1, per: '1h' });

export async function GET() {
  return new Response(null, { status: (await limiter.take('all')).allowed ? 200 : 429 });
}
