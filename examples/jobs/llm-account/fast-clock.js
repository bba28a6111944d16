/** Time that runs `speed` times too fast from `start`, alike in every process. A real worker needs no clock. */
export function fastClock(start, speed) {
  return {
    now: () => start + (Date.now() - start) * speed,
    after(ms, callback) {
      const timer = setTimeout(callback, Math.ceil(ms / speed));
      return () => clearTimeout(timer);
    },
  };
}
