// Sends load to a port on loopback, and reports to its parent. It speaks HTTP by itself, because a full client would
// take the CPU that the servers need.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const job = JSON.parse(process.argv[2]);
const REQUEST = 'GET / HTTP/1.1\r\nHost: bench\r\n\r\n';
const idle = new Set();

/** A connection that emits `answer` with each status. Every response here is small enough for one packet. */
function open() {
  const socket = connect({ port: job.port, host: '127.0.0.1', noDelay: true });
  return socket
    .on('data', (data) => socket.emit('answer', Number(data.toString('latin1', 9, 12))))
    .on('error', () => {})
    .on('close', () => idle.delete(socket));
}

/** Resolves to the status, or to 0 if the client gives up, which closes the connection. */
function call(timeoutMs) {
  const [socket = open()] = idle;
  idle.delete(socket);
  socket.write(REQUEST);
  return new Promise((resolve) => {
    const timer = setTimeout(() => socket.emit('answer', 0), timeoutMs);
    socket.once('answer', (status) => {
      clearTimeout(timer);
      if (status === 0 || job.reconnect) socket.destroy();
      else idle.add(socket);
      resolve(status);
    });
  });
}

const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];

/** Each of `clients` sends its next request when the last is answered. */
async function closedLoop({ clients, warmUpMs, durationMs }) {
  const from = performance.now() + warmUpMs;
  const calls = [];
  const client = async () => {
    for (let start = performance.now(); start < from + durationMs; start = performance.now()) {
      if ((await call(10_000)) !== 200) throw new Error('An unloaded service failed');
      if (start >= from) calls.push({ start, end: performance.now() });
    }
  };
  await Promise.all(Array.from({ length: clients }, client));
  const latencies = calls.map(({ start, end }) => end - start);
  return { rate: (1000 * (calls.length - 1)) / (calls.at(-1).end - calls[0].end), p99: percentile(latencies, 0.99) };
}

/** Poisson arrivals, whatever becomes of them. Latency runs from when a request was due, so a late sender hides nothing. */
async function openLoop({ rate, timeoutMs, warmUpMs, durationMs, coolDownMs }) {
  // As many connections as can be busy at once, like those that a load balancer keeps.
  while (!job.reconnect && idle.size < Math.min(400, (1.5 * rate * timeoutMs) / 1000)) {
    const socket = open();
    await once(socket, 'connect');
    idle.add(socket);
  }
  await sleep(100);
  let seed = job.seed;
  const gap = () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return (-1000 * Math.log(seed / 2_147_483_647)) / rate;
  };
  const [latencies, counts] = [[], { sent: 0, refused: 0 }];
  const from = performance.now() + warmUpMs;
  process.send('started');
  for (let next = performance.now(); next < from + durationMs + coolDownMs; next += gap()) {
    const due = next;
    while (due > performance.now()) await sleep(due - performance.now());
    const answer = call(timeoutMs);
    if (due < from || due >= from + durationMs) continue;
    counts.sent++;
    answer.then((status) => {
      const latency = performance.now() - due;
      if (status === 200 && latency <= timeoutMs) latencies.push(latency);
      else if (status === 503) counts.refused++;
    });
  }
  await sleep(timeoutMs);
  return { ...counts, served: latencies.length, p99: percentile(latencies, 0.99) };
}

process.send(await (job.clients ? closedLoop(job) : openLoop(job)), () => process.exit());
