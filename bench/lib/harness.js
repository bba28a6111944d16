import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Runs `script` in a process of its own, and returns the JSON that it prints. */
export function inOwnProcess(script, job) {
  const output = execFileSync(process.execPath, ['--expose-gc', script, JSON.stringify(job)], { encoding: 'utf8' });
  return JSON.parse(output);
}

/** Each contender's median over `rounds`. They take turns, so that a noisy spell hits them alike. */
export async function compare(contenders, measure, rounds = 3) {
  const samples = new Map(contenders.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name of contenders) samples.get(name).push(await measure(name));
  }
  return Object.fromEntries([...samples].map(([name, values]) => [name, median(values)]));
}

/** Prints one line, with the first figure's ratio to the best of the others. */
export function report(title, figures, { unit, digits = 1, best = Math.max }) {
  const [ours, ...peers] = Object.values(figures);
  const cells = Object.entries(figures).map(([name, value]) => `${name} ${value.toFixed(digits)}`);
  const ratio = peers.length > 0 ? `  => ${(ours / best(...peers)).toFixed(2)}x` : '';
  console.log(`${title} (${unit}): ${cells.join(', ')}${ratio}`);
}

export function describeMachine() {
  return `Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}`;
}
