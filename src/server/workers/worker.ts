// This is the entry point of a worker process. The primary controls it through the methods of `Worker`.
import type { AddressInfo, Socket } from 'node:net';
import { inBackground } from '../../base/eventually.js';
import type { ListenAddress } from '../../base/listen.js';
import { openStore } from '../../policy/build.js';
import type { PolicyFile } from '../../policy/schema.js';
import { isOnServer } from '../../policy/store-schema.js';
import { resumableOf, type SavedUsage } from '../../stores/outage/saved-usage.js';
import type { AccessLogBatch } from '../access-log-writer.js';
import { createLog, reportHealth } from '../log.js';
import { PortBinding } from '../port-binding.js';
import { type ProcessModel, SingleProcess } from '../process-model.js';
import { Server } from '../server.js';
import { type Inheritance, trackUsage } from '../state/shared-usage.js';
import { tuneV8 } from '../tune-v8.js';
import { RemoteStore, type StoreHost } from './remote-store.js';
import { type IpcEndpoint, RpcChannel } from './rpc-channel.js';
import { acceptorFor } from './shared-ports.js';

export interface PrimaryApi extends StoreHost {
  /** The worker calls this once it is listening for messages. Any message before that could be lost. */
  hello(): void;
  /** Starts to pass this worker the connections to an address. `index` counts the worker's listeners from 0. */
  listen(request: { index: number; address: ListenAddress }): Promise<AddressInfo>;
  stopListening(index: number): void;
  writeAccessLog(batch: AccessLogBatch): unknown;
  /** Passes on, for the state file, the usage that a worker has seen in the shared store and what it owes. */
  recordUsage(report: { instance: string; changes: SavedUsage }): void;
}

/** These functions take connections, in the order in which the listeners were opened. */
const acceptors: ((socket: Socket) => void)[] = [];

export class Worker {
  private processModel: SingleProcess | undefined = undefined;
  private commitPrepared: (() => void) | undefined = undefined;
  private stopTracking: (() => unknown) | undefined = undefined;
  private stopping: Promise<void> | undefined = undefined;

  async start({
    policy,
    inheritance,
    bannedKeys,
  }: {
    policy: PolicyFile;
    inheritance: Inheritance | undefined;
    bannedKeys: readonly string[];
  }): ReturnType<ProcessModel['start']> {
    const log = createLog({ worker: process.pid });
    // Other stores stay in the primary: memory cannot be shared, and gossip peers know only one socket.
    const store = isOnServer(policy.store)
      ? await openStore(policy.store)
      : new RemoteStore((batch) => rpc.call('run', batch));
    reportHealth(store, log, true);
    const resumable = resumableOf(store);
    if (resumable !== undefined && inheritance !== undefined) {
      const record = (changes: SavedUsage): unknown =>
        inBackground(() => rpc.call('recordUsage', { instance: resumable.instance, changes }));
      this.stopTracking = await trackUsage(resumable, inheritance, record);
    }
    const writeAccessLog = (batch: AccessLogBatch): unknown => inBackground(() => rpc.call('writeAccessLog', batch));
    this.processModel = new SingleProcess(new Server(policy, { store, log, clock: undefined, writeAccessLog }));
    await this.processModel.samples(bannedKeys);
    return this.processModel.start();
  }

  /** The reply shows that this process still runs its event loop. */
  ping(): void {}

  accept(index: number, socket: Socket): void {
    acceptors[index]?.(socket);
  }

  async prepare(policy: PolicyFile): Promise<void> {
    this.commitPrepared = (await this.processModel?.prepare(policy))?.commit;
  }

  commit(): void {
    this.commitPrepared?.();
  }

  async samples(bannedKeys: readonly string[]): ReturnType<ProcessModel['samples']> {
    return this.processModel?.samples(bannedKeys) ?? [];
  }

  stop(): void {
    this.stopping ??= this.drain().finally(() => process.exit());
  }

  private async drain(): Promise<void> {
    await this.processModel?.stop();
    await this.processModel?.server.context.store.close();
    await this.stopTracking?.();
  }
}

tuneV8();
const worker = new Worker();
const rpc: RpcChannel<PrimaryApi> = new RpcChannel(process as IpcEndpoint, worker);

PortBinding.bind = async (server, address) => {
  const index = acceptors.push(acceptorFor(server)) - 1;
  // Messages arrive in order, so the reply to `stopListening` comes after the last connection.
  return { address: await rpc.call('listen', { index, address }), release: () => rpc.call('stopListening', index) };
};

// A terminal or a service manager signals the whole process group, and only the primary acts on these signals.
for (const signal of ['SIGINT', 'SIGHUP']) process.on(signal, () => {});
process.on('disconnect', () => process.exit());
process.on('SIGTERM', () => worker.stop());
await rpc.call('hello');
