import { performance } from 'node:perf_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { pushCatalog, startRegistry } from '../../sandbox/index.js';
import { slotLimits, StepSlots } from '../../workers/step-slots.js';
import { catalogSource } from '../catalog/support.js';
import { eventually, startStack } from '../support/stack.js';
import { hangCatalogs } from './silent.js';

test('a step that has grown old makes room, but only in a worker with capacity to spare, and up to a limit', () => {
  let [now, hasSpare] = [0, true];
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const slots = new StepSlots(() => hasSpare);
  function fillAfter(ms: number) {
    now += ms;
    const permits = [];
    for (let permit; (permit = slots.tryReserveSlot()); permits.push(permit)) slots.markSlotUsed({ permit });
    return permits;
  }

  const first = fillAfter(0);
  expect([first.length, fillAfter(100).length]).toEqual([slotLimits.working, 0]);
  hasSpare = false;
  expect(fillAfter(1000)).toEqual([]);
  slots.releaseSlot({ permit: first[0] });
  expect(fillAfter(0)).toHaveLength(1);
  hasSpare = true;
  const later = Array.from({ length: 20 }, () => fillAfter(1000)).flat();
  expect(later).toHaveLength(slotLimits.withWaiting - slotLimits.working);
});

test('120 steps wait on a silent registry at once, and a catalog elsewhere is published beside them', async () => {
  const stack = await startStack({ crds: ['catalog'] });
  const registry = await startRegistry({ dir: `${stack.dir}/registry` });
  onTestFinished(async () => {
    await registry.stop();
    await stack.stop();
  });
  await pushCatalog({ host: registry.host, repository: 'harbour', tag: '1', folder: 'examples/catalog/operators' });
  const silent = await hangCatalogs(stack, 120);
  const worker = await stack.startWorker('catalog');
  await eventually(() => expect(silent.connections()).toBeGreaterThanOrEqual(120));

  await stack.apply(catalogSource('healthy', `${registry.host}/harbour:1`));
  await stack.untilState('catalog/healthy', 'Ready');
  expect(await worker.kill('SIGTERM')).toMatchObject({ code: 0 });
});
