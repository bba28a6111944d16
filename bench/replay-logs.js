// Makes up access logs: a few callers send most of the requests, paths hold ids, and lines are written as responses end.
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { finished } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { seededRandom } from '../dist/simulation/random.js';

const START = Date.UTC(2027, 0, 4);
const REQUESTS_A_SECOND = 200;
const AGENTS = [
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36',
  'Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148',
  'Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0',
  'python-requests/2.32.3',
];

const second = { at: -1, iso: '', common: '' };
function written(time) {
  if (Math.floor(time / 1000) !== second.at) {
    const date = new Date(time);
    const [, day, month, year, clock] = date.toUTCString().split(' ');
    second.at = Math.floor(time / 1000);
    second.iso = date.toISOString().slice(0, 19);
    second.common = `${day}/${month}/${year}:${clock} +0000`;
  }
  return second;
}

const FORMATS = {
  combined: (r) =>
    `${r.peer} - - [${written(r.time).common}] "${r.method} ${r.target} HTTP/1.1" ${r.status} ${r.size} "https://example.com/" "${r.agent}"`,
  nginx: (r) =>
    `{"time_iso8601":"${written(r.end).iso}+00:00","remote_addr":"${r.peer}","request_method":"${r.method}","request_uri":"${r.target}","status":${r.status},` +
    `"body_bytes_sent":${r.size},"request_time":${r.ms / 1000},"http_user_agent":"${r.agent}","http_x_api_key":"key-${r.caller}"}`,
  caddy: (r) =>
    `{"level":"info","ts":${r.end / 1000},"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"${r.peer}","remote_port":"${r.size}",` +
    `"client_ip":"${r.peer}","proto":"HTTP/2.0","method":"${r.method}","host":"example.com","uri":"${r.target}","headers":{"User-Agent":["${r.agent}"],"Accept":["*/*"]}},` +
    `"bytes_read":0,"user_id":"","duration":${r.ms / 1000},"size":${r.size},"status":${r.status},"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html"]}}`,
  alb: (r) =>
    `h2 ${written(r.end).iso}.${`${r.end % 1000}`.padStart(3, '0')}000Z app/site/50dc6c495c0c9188 ${r.peer.includes(':') ? `[${r.peer}]` : r.peer}:${r.size} 10.0.0.1:80 0.000 ${r.ms / 1000} 0.000 ` +
    `${r.status} ${r.status} 34 ${r.size} "${r.method} https://example.com:443${r.target} HTTP/2.0" "${r.agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2`,
};

function draw(random, time, { callers, even = false, ipv6 = 0.1 }) {
  // Zipf's law, unless every caller is as busy as any other.
  const caller = Math.floor(even ? callers * random() : callers ** random());
  const mixed = Math.imul(caller + 1, 0x9e3779b1) >>> 0;
  const kind = random();
  const id = Math.floor(random() * 1e6);
  const isLogin = kind < 0.03;
  const ms = Math.ceil(random() < 0.001 ? 60_000 * random() : -80 * Math.log(random()));
  return {
    time,
    ms,
    end: time + ms,
    caller,
    peer:
      mixed % 100 < 100 * ipv6
        ? `2001:db8:${(mixed >>> 16).toString(16)}:${(mixed & 0xffff).toString(16)}::1`
        : `${1 + ((mixed >>> 24) % 223)}.${(mixed >>> 16) & 255}.${(mixed >>> 8) & 255}.${mixed & 255}`,
    method: isLogin || kind > 0.9 ? 'POST' : 'GET',
    target: isLogin ? '/login' : kind < 0.4 ? `/assets/${id % 200}.js` : `/api/orders/${id}?page=${id % 7}`,
    status: isLogin && id % 3 === 0 ? 401 : id % 50 === 0 ? 404 : 200,
    size: 1024 + (id % 60_000),
    agent: AGENTS[caller % AGENTS.length],
  };
}

/** With `shuffled`, each line's time is anywhere in the log's span. */
export async function writeLog(path, shape) {
  const { lines, format = 'combined', gzip = false, shuffled = false } = shape;
  const random = seededRandom(1);
  const file = createWriteStream(path);
  const output = gzip ? createGzip({ level: 1 }) : file;
  if (gzip) output.pipe(file);
  for (let done = 0; done < lines; done += 1000) {
    const requests = Array.from({ length: 1000 }, (_, index) => {
      const place = shuffled ? lines * random() : done + index + random();
      return draw(random, START + Math.floor((1000 * place) / REQUESTS_A_SECOND), shape);
    });
    if (!shuffled) requests.sort((a, b) => a.end - b.end);
    if (!output.write(`${requests.map(FORMATS[format]).join('\n')}\n`)) await once(output, 'drain');
  }
  output.end();
  await finished(file);
}
