import { rateLimit } from 'headgate/fetch';

declare class NextRequest extends Request {
  nextUrl: URL;
}
type Context = { params: Promise<{ id: string }> };

export const plain: (request: Request, info: object) => Promise<Response> = rateLimit(
  { limit: 1, per: '1m', key: ({ url }) => url, refuse: (_request, { status }) => new Response('', { status }) },
  (request) => Response.json(request.rateLimit?.remaining),
);
export const next: (request: NextRequest, context: Context) => Promise<Response> = rateLimit(
  { limit: 1, per: '1m', key: (request: NextRequest) => request.nextUrl.pathname },
  async (request, { params }: Context) => Response.json([request.nextUrl, request.rateLimit?.rule, (await params).id]),
);
export const annotated = rateLimit(
  { limit: 1, per: '1m', key: (request) => request.nextUrl.pathname },
  (request: NextRequest) => Response.json(request.nextUrl),
);
// @ts-expect-error
rateLimit({ limit: 1, per: '1m' }, () => 'text');
