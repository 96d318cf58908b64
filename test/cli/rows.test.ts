import { expect, test } from 'vitest';
import { isStuck, rowOfRun } from '../../starters/status.js';

test.for([
  ['destroyPowerVS', 'Destroyed', 'Destroyed'],
  ['destroyPowerVS', 'Planned', 'Ready'],
  ['provisionPowerVS', 'Provisioned', 'Ready'],
] as const)('a %s that ended as %s has the row %s, and is not stuck', ([type, ended, state]) => {
  const run = { runId: '1', type, status: 'COMPLETED', startedAt: 0, endedAt: 1, notes: [], result: { state: ended } };
  const row = rowOfRun('powervs/a', run);
  expect([row.state, isStuck(row, 0)]).toEqual([state, false]);
});
