import { fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { oneAtATime } from '../../base/one-at-a-time.js';
import type { PolicyFile } from '../../policy/schema.js';
import type { LoadedPolicy } from '../listener.js';
import type { ProcessModel } from '../process-model.js';
import type { Server } from '../server.js';
import type { SharedUsage } from '../state/shared-usage.js';
import { openLimitRegistrar } from './limit-registrar.js';
import { hostStore } from './remote-store.js';
import { RpcChannel } from './rpc-channel.js';
import { type HandOver, SharedPort } from './shared-ports.js';
import { killIfSlow, killWhenHung } from './watchdog.js';
import type { PrimaryApi, Worker } from './worker.js';

/** The supervisor waits this long before it tries again to start a replacement. */
const RESTART_DELAY_MS = 1000;
const SAMPLE_TIMEOUT_MS = 2000;

interface WorkerProcess {
  readonly rpc: RpcChannel<Worker>;
  readonly pid: number;
  /** This resolves to the signal or exit status that ended the process. */
  readonly ended: Promise<string>;
  /** The shared store knows the worker by this name. It is set once the worker has reported usage. */
  instance?: string;
  /** This sample has been asked for, and has not been passed on. */
  sampling?: ReturnType<ProcessModel['samples']> | undefined;
  kill(): void;
}

/** Takes the traffic in worker processes, which share their ports, and replaces any that dies or hangs. */
export class Supervisor implements ProcessModel {
  readonly size: number;
  /** The primary's own server takes no traffic. */
  private readonly server: Server;
  private readonly sharedUsage: SharedUsage | undefined;
  private readonly listening = new Set<WorkerProcess>();
  /** The ports are indexed by the order in which every worker opens its listeners. */
  private readonly ports: SharedPort[] = [];
  private readonly alive = new Set<WorkerProcess>();
  /** Reloads and replacements run one at a time, so that no worker starts on a policy that has just been replaced. */
  private readonly inTurn = oneAtATime();
  /** A new worker must refuse these keys from its first request. */
  private bannedKeys: readonly string[] = [];
  private stopping = false;

  constructor(server: Server, size: number, sharedUsage: SharedUsage | undefined) {
    this.sharedUsage = sharedUsage;
    this.server = server;
    this.size = size;
  }

  get ready(): boolean {
    return this.listening.size > 0;
  }

  async start(): ReturnType<ProcessModel['start']> {
    await this.server.open(openLimitRegistrar);
    this.server.start();
    const [urls = {}] = await Promise.all(Array.from({ length: this.size }, () => this.startWorker()));
    return urls;
  }

  reload(policy: PolicyFile, beforeSwitch: (loaded: LoadedPolicy) => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      const { loaded, commit } = await this.server.prepare(policy);
      await this.callAll(({ rpc }) => rpc.call('prepare', policy));
      await beforeSwitch(loaded);
      commit();
      await this.callAll(({ rpc }) => rpc.call('commit'));
    });
  }

  /** A sample holds counts that no other will, so one that comes late is kept for the next call. */
  async samples(bannedKeys: readonly string[]): ReturnType<ProcessModel['samples']> {
    this.bannedKeys = bannedKeys;
    const late = sleep(SAMPLE_TIMEOUT_MS, undefined, { ref: false });
    const calls = [...this.listening].map(async (worker) => {
      worker.sampling ??= worker.rpc.call('samples', bannedKeys).catch(() => []);
      const samples = await Promise.race([worker.sampling, late]);
      if (samples !== undefined) worker.sampling = undefined;
      return samples ?? [];
    });
    return (await Promise.all(calls)).flat();
  }

  async stop(): Promise<void> {
    this.stopping = true;
    await Promise.all(
      [...this.alive].map((worker) => {
        if (this.listening.has(worker)) worker.rpc.call('stop').catch(() => {});
        else worker.kill();
        return killIfSlow(worker, worker.ended);
      }),
    );
    await this.server.close();
  }

  private async startWorker(): ReturnType<ProcessModel['start']> {
    const { worker, ready } = this.fork();
    try {
      await Promise.race([ready, worker.ended.then((how) => Promise.reject(new Error(`a worker ended with ${how}`)))]);
      const running = [...this.alive].flatMap(({ instance }) => instance ?? []);
      const inheritance = this.sharedUsage?.inheritance({ processes: this.size, running });
      const urls = await killIfSlow(
        worker,
        worker.rpc.call('start', { policy: this.server.loaded.policy, inheritance, bannedKeys: this.bannedKeys }),
      );
      this.listening.add(worker);
      killWhenHung(worker, () => worker.rpc.call('ping'));
      void worker.ended.then((how) => this.replace(worker, how));
      return urls;
    } catch (error) {
      worker.kill();
      throw error;
    }
  }

  private fork(): { worker: WorkerProcess; ready: Promise<void> } {
    const child = fork(new URL('worker.js', import.meta.url), { serialization: 'advanced' });
    const handOvers: HandOver[] = [];
    const leave = (index: number): void => this.ports[index]?.leave(handOvers[index] as HandOver);
    child.once('exit', () => [...handOvers.keys()].forEach(leave));
    const primary: PrimaryApi = {
      ...hostStore(this.server.loaded.rules.engine),
      hello: () => void child.emit('hello'),
      listen: ({ index, address }) => {
        handOvers[index] = (socket) =>
          worker.rpc.call('accept', index, socket).catch(() => worker.rpc.connected || leave(index));
        this.ports[index] ??= new SharedPort();
        return this.ports[index].join(handOvers[index], address);
      },
      stopListening: leave,
      writeAccessLog: this.server.context.writeAccessLog,
      recordUsage: ({ instance, changes }) => {
        worker.instance = instance;
        this.sharedUsage?.record(changes);
      },
    };
    const worker: WorkerProcess = {
      rpc: new RpcChannel(child, primary),
      pid: child.pid as number,
      ended: new Promise((resolve) => {
        child.once('exit', (code, signal) => resolve(signal ?? `status ${code}`));
        // A child with no pid could not be started. Any other error comes from a message to a worker that is ending.
        child.on('error', ({ message }) => child.pid === undefined && resolve(message));
      }),
      kill: () => void child.kill('SIGKILL'),
    };
    this.alive.add(worker);
    void worker.ended.then(() => this.alive.delete(worker));
    return { worker, ready: new Promise((resolve) => child.once('hello', resolve)) };
  }

  private async replace(worker: WorkerProcess, how: string): Promise<void> {
    const { log } = this.server.context;
    this.listening.delete(worker);
    if (!this.stopping) log.warn('worker', `A worker ended with ${how}, and is being replaced`, { worker: worker.pid });
    while (!this.stopping) {
      try {
        await this.inTurn(async () => this.stopping || this.startWorker());
        return;
      } catch (error) {
        if (this.stopping) return;
        log.warn('start', 'A new worker could not start', { error: (error as Error).message });
        await sleep(RESTART_DELAY_MS);
      }
    }
  }

  /** Ignores a worker that dies during the call. Its replacement starts on whichever policy is then in force. */
  private async callAll(call: (worker: WorkerProcess) => Promise<unknown>): Promise<void> {
    const calls = [...this.listening].map((worker) =>
      killIfSlow(worker, call(worker)).catch((error) => worker.rpc.connected && Promise.reject(error)),
    );
    await Promise.all(calls);
  }
}
