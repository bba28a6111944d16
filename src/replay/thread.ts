import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { parentPort, type Transferable, Worker, type WorkerOptions } from 'node:worker_threads';

/** Each costs its own memory, and with more than four the disk is the slower part. */
export const CORES = Math.min(4, availableParallelism());

/** A worker that answers each question in turn. Its script calls `answerWith`. */
export class Thread<Question, Answer> {
  private readonly worker: Worker;
  private readonly answers: AsyncIterator<Answer[]>;

  constructor(script: URL, options: WorkerOptions) {
    this.worker = new Worker(script, options);
    this.answers = on(this.worker, 'message');
  }

  /** The answer may be awaited later: a failure meanwhile is not an unhandled rejection. */
  ask(question: Question, transfer: Transferable[] = []): Promise<Answer> {
    this.worker.postMessage(question, transfer);
    const answer = this.answers.next().then(({ value }) => value[0]);
    answer.catch(() => {});
    return answer;
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}

export function answerWith<Question>(answer: (question: Question) => unknown): void {
  parentPort?.on('message', async (question: Question) => parentPort?.postMessage(await answer(question)));
}
