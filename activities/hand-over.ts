import { activityInfo, ApplicationFailure } from '@temporalio/activity';
import { WorkflowFailedError } from '@temporalio/client';
import { explain } from '../api/problem.js';
import type { RunRequest } from '../api/runs.js';
import { factsOfFailedRun, orElse, type Runs } from './runs.js';

export interface HandOverActivities {
  registerSearchAttributes(): Promise<boolean>;
  joinRun(request: RunRequest): Promise<{ runId: string; searchable: boolean }>;
  followRun(run: { id: string; runId: string }): Promise<unknown>;
  deleteSchedule(scheduleId: string): Promise<boolean>;
}

/** The activities behind a hand-over. They run on the workflows' own queue. */
export function createHandOverActivities(runs: Runs): HandOverActivities {
  const notYet = (message: string): ApplicationFailure =>
    Object.assign(ApplicationFailure.create({ message, type: 'NotYet', category: 'BENIGN' }), { stack: '' });

  return {
    async registerSearchAttributes() {
      const searchable = await runs.searchableNow();
      // A run asks only once, and may then wait for days. Yet it must not be held up for long.
      if (searchable === undefined && activityInfo().attempt < 12) throw notYet('Temporal has not answered');
      return searchable ?? false;
    },

    async joinRun(request) {
      const runId = await runs.join(request);
      if (!runId) throw notYet(`Waiting for another run to let go of ${request.id}`);
      return { runId, searchable: await runs.searchable() };
    },

    async followRun({ id, runId }) {
      const handle = runs.client.workflow.getHandle(id, runId);
      const latest = await runs.client.workflow.getHandle(id).describe();
      if (latest.status.name === 'RUNNING' && latest.raw.workflowExecutionInfo?.firstRunId === (await firstRunOf())) {
        throw notYet(`${id} is still running`);
      }
      try {
        return (await handle.result()) as unknown;
      } catch (error) {
        if (!(error instanceof WorkflowFailedError)) throw error;
        const facts = factsOfFailedRun(error, id);
        throw ApplicationFailure.create({
          message: explain(facts),
          type: facts.reason,
          details: [facts],
          nonRetryable: true,
        });
      }

      /** A run that has continued as new shares its first run with its successor. */
      async function firstRunOf(): Promise<string | null | undefined> {
        const followed = latest.runId === runId ? latest : await orElse(handle.describe(), latest);
        return followed.raw.workflowExecutionInfo?.firstRunId;
      }
    },

    deleteSchedule: (scheduleId) => runs.deleteSchedule(scheduleId),
  };
}
