import type { Eventually } from '../../base/eventually.js';
import type { Engine } from '../../limiter/engine.js';
import type { Operation, Store, StoreAnswer } from '../../stores/store.js';
import { BatchReader, BatchWriter, type OperationBatch, readAnswers, type WireColumns, writeAnswers } from './wire.js';

export interface StoreHost {
  run(batch: OperationBatch): Eventually<WireColumns>;
}

/** Runs one worker's operations on the primary's store. */
export function hostStore(engine: Engine): StoreHost {
  const reader = new BatchReader();
  return {
    run(batch) {
      const operations = reader.read(batch);
      for (const limit of batch.newLimits) engine.register(limit);
      const answers = operations.map((operation) => engine.send(operation));
      if (!answers.some((each) => each instanceof Promise)) return writeAnswers(operations, answers as StoreAnswer[][]);
      return Promise.all(answers).then((settled) => writeAnswers(operations, settled));
    },
  };
}

interface PendingOperation {
  resolve(answers: StoreAnswer[]): void;
  reject(error: unknown): void;
}

/** A worker reaches the primary's store through this. All operations of one event-loop turn go in one message. */
export class RemoteStore implements Store {
  readonly shared = true;
  private readonly send: (batch: OperationBatch) => Promise<WireColumns>;
  private readonly writer = new BatchWriter();
  private operations: Operation[] = [];
  private calls: PendingOperation[] = [];

  constructor(send: (batch: OperationBatch) => Promise<WireColumns>) {
    this.send = send;
  }

  run(operation: Operation): Promise<StoreAnswer[]> {
    if (this.operations.push(operation) === 1) setImmediate(() => this.flush());
    return new Promise((resolve, reject) => this.calls.push({ resolve, reject }));
  }

  /** Resolves once the primary has run every operation that was sent to it. */
  close(): Promise<void> {
    return this.flush();
  }

  private async flush(): Promise<void> {
    const { operations, calls } = this;
    this.operations = [];
    this.calls = [];
    try {
      const answers = readAnswers(operations, await this.send(this.writer.write(operations)));
      for (const [index, call] of calls.entries()) call.resolve(answers[index] as StoreAnswer[]);
    } catch (error) {
      for (const call of calls) call.reject(error);
    }
  }
}
