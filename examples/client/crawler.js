// Starts one request a second per site, has at most 20 waiting for an answer, and backs off when a site asks.
import { createGate, createLimiter } from 'headgate';
import { createClient } from 'headgate/client';

/** `findLinks(html, url)` says where to go next, and is where robots.txt belongs. Returns each page's outcome. */
export async function crawl(seeds, findLinks, { per = '1s', maxPages = 1000, clock } = {}) {
  const client = createClient({
    limiter: createLimiter({ limit: 1, per, clock }),
    gate: createGate({ concurrency: 20, queue: maxPages, maxWait: '10m', clock }),
    retry: { deadline: '1h' },
    clock,
  });
  const pages = new Map();

  async function visit(url) {
    if (pages.has(url) || pages.size === maxPages) return;
    pages.set(url, undefined);
    try {
      const response = await client.fetch(url, { headers: { 'User-Agent': 'example-crawler' } });
      const html = await response.text();
      pages.set(url, response.status);
      if (response.ok) await Promise.all(findLinks(html, url).map(visit));
    } catch (error) {
      pages.set(url, error);
    }
  }

  await Promise.all(seeds.map(visit));
  return pages;
}
