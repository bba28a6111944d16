/** A silent worker is killed after this time, which is longer than a drain and shorter than Kubernetes waits. */
const WORKER_TIMEOUT_MS = 28_000;
const PING_INTERVAL_MS = 2000;

export interface WatchedWorker {
  /** This resolves when the process has ended. */
  readonly ended: Promise<unknown>;
  kill(): void;
}

/** Kills the worker if `awaited` takes too long, so that one hung worker cannot block the others. */
export function killIfSlow<Result>(worker: WatchedWorker, awaited: Promise<Result>): Promise<Result> {
  const timer = setTimeout(worker.kill, WORKER_TIMEOUT_MS);
  return awaited.finally(() => clearTimeout(timer));
}

/** Kills the worker once it stops answering. Its clients would otherwise wait on their connections for ever. */
export function killWhenHung(worker: WatchedWorker, ping: () => Promise<unknown>): void {
  const timer = setInterval(() => killIfSlow(worker, ping()).catch(() => {}), PING_INTERVAL_MS);
  void worker.ended.then(() => clearInterval(timer));
}
