import { rateLimit } from 'headgate/fetch';
import { NextResponse } from 'next/server';

const key = (request) => request.cookies.get('user')?.value;

export const POST = rateLimit({ limit: 1, per: '1h', key }, async (request, { params }) => {
  const response = NextResponse.json({ ...(await params), body: await request.text() });
  response.cookies.set('seen', 'yes');
  return response;
});
