import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { workflowSpecs } from '../../api/index.js';
import { HISTORIES } from '../support/histories.js';

Runtime.install({
  logger: new DefaultLogger('ERROR'),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
});

const workflowBundle = { codePath: fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url)) };
const recorded = readdirSync(HISTORIES).map((name) => ({
  name,
  ...JSON.parse(readFileSync(join(HISTORIES, name), 'utf8')),
}));

test.for(recorded)('the recorded history $name replays', async ({ history, workflowId }) => {
  await expect(Worker.runReplayHistory({ workflowBundle }, history, workflowId)).resolves.toBeUndefined();
});

test.for(Object.keys(workflowSpecs))('%s has a finished history and one that stops mid-way', (type) => {
  const ends = recorded
    .filter(({ history }) => history.events[0].workflowExecutionStartedEventAttributes.workflowType.name === type)
    .map(({ history }) => /WORKFLOW_EXECUTION_(COMPLETED|FAILED|CANCELED)/.test(history.events.at(-1).eventType));

  expect(new Set(ends)).toEqual(new Set([true, false]));
});

test('a history with a step that the code no longer takes does not replay', async () => {
  const { history, workflowId } = recorded.find(({ name }) => name === 'catalog-published.json')!;
  const altered = JSON.parse(JSON.stringify(history).replace('"resolveCatalogImage"', '"anotherStep"'));

  await expect(Worker.runReplayHistory({ workflowBundle }, altered, workflowId)).rejects.toThrow(/determinis/i);
});
