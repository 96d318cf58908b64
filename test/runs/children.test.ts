import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';
import { expect, onTestFinished, test } from 'vitest';
import { syncCatalogSpec } from '../../api/catalog/index.js';
import { requestFor } from '../../api/runs.js';
import { startTemporal } from '../../sandbox/index.js';

test('a parent that is interrupted while its child starts goes on, and so does the child', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  const temporal = await startTemporal({ dir });
  const connection = await NativeConnection.connect({ address: temporal.address });
  onTestFinished(async () => {
    await connection.close();
    await temporal.stop();
    rmSync(dir, { recursive: true });
  });
  const { workflow } = new Client({ connection });
  const worker = await Worker.create({
    connection,
    taskQueue: 'parents',
    workflowsPath: fileURLToPath(new URL('parent-workflow.js', import.meta.url)),
    activities: { signal: (id: string) => workflow.getHandle(id).signal('changed') },
  });
  const request = requestFor(syncCatalogSpec, { name: 'child' });

  const result = await worker.runUntil(
    workflow.execute('parent', {
      workflowId: 'parent',
      taskQueue: 'parents',
      args: [request],
      workflowRunTimeout: '1m',
    }),
  );

  expect(result).toBe('cancelled');
  await expect.poll(async () => (await workflow.getHandle(request.id).describe()).status.name).toBe('RUNNING');
});
