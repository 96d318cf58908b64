import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker } from '@temporalio/worker';
import type { Stack } from '../test/support/stack.js';

/** Runs `work` beside a default worker in this process. `execute` runs one bare workflow on it. */
export async function withBareWorker<T>(stack: Stack, work: (execute: (id: string) => Promise<unknown>) => Promise<T>) {
  const connection = await NativeConnection.connect({ address: stack.temporal.address });
  const worker = await Worker.create({
    connection,
    taskQueue: 'bare',
    workflowsPath: fileURLToPath(new URL('bare-workflow.js', import.meta.url)),
    activities: { nothing: async () => undefined },
  });
  try {
    return await worker.runUntil(() =>
      work((workflowId) => stack.client.workflow.execute('bare', { taskQueue: 'bare', workflowId })),
    );
  } finally {
    await connection.close();
  }
}
