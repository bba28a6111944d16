import { createGate, manualClock } from '../../src/index.js';

/** A gate on virtual time, with a log of the jobs that started and of those that were turned away. */
export function rig(options) {
  const clock = manualClock();
  const gate = createGate({ ...options, clock });
  const started = [];
  const failed = new Map();
  const sleep = (ms) => new Promise((resolve) => clock.after(ms, resolve));
  const submit = (name, ms = 10, entry = undefined) =>
    gate
      .run(() => {
        started.push(name);
        return sleep(ms);
      }, entry)
      .catch((error) => failed.set(name, error));
  const submitMany = (count, name, ms, entry) => {
    for (let i = 0; i < count; i++) submit(name, ms, entry);
  };
  return { clock, gate, started, failed, sleep, submit, submitMany };
}

export const countOf = (names, name) => names.filter((other) => other === name).length;
