import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Client } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { expect } from 'vitest';
import { eventually } from './stack.js';

export const HISTORIES = fileURLToPath(new URL('../histories', import.meta.url));

/**
 * With SLIPWAY_RECORD=1, saves a run's history so far for the replay test. A saved one is never overwritten: it stands
 * for runs that are in flight when a worker is upgraded.
 */
export async function recordHistory(client: Client, name: string, workflowId: string, runId?: string) {
  const file = join(HISTORIES, `${name}.json`);
  if (!process.env.SLIPWAY_RECORD || existsSync(file)) return;
  const history = JSON.parse(historyToJSON(await client.workflow.getHandle(workflowId, runId).fetchHistory()));
  const text = JSON.stringify({ workflowId, history }, (key, value) => (key === 'stackTrace' ? undefined : value));
  mkdirSync(HISTORIES, { recursive: true });
  writeFileSync(file, `${text.replaceAll(`@${hostname()}`, '@host')}\n`);
}

/** The events of a waiting run's last whole pass, once its one open line names the cause. A pass begins with `step`. */
export function eventsOfLastPass(client: Client, workflowId: string, step: string, cause: RegExp) {
  return eventually(async () => {
    const events = (await client.workflow.getHandle(workflowId).fetchHistory()).events!;
    expect(String(events.at(-1)!.userMetadata?.summary?.data)).toMatch(cause);
    const passes = events.flatMap((event, index) =>
      event.activityTaskScheduledEventAttributes?.activityType?.name === step ? index : [],
    );
    expect(passes.length).toBeGreaterThan(2);
    return passes.at(-1)! - passes.at(-2)!;
  });
}
