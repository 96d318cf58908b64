import { defineSearchAttributeKey } from '@temporalio/common';
import { getExternalWorkflowHandle, proxyActivities, setHandler, workflowInfo } from '@temporalio/workflow';
import type { HandOverActivities } from '../../activities/hand-over.js';
import { workflowQueue } from '../../api/lifecycles.js';
import { shorten, type Gone, type Progress, type RunRequest } from '../../api/runs.js';
import { display, isSearchable, makeSearchable } from './display.js';
import { factsOf, failureOf } from './failures.js';
import { changed, pause, progress, resume } from './messages.js';

// An activity that waited for a workflow would hold a worker's slot, so these fail retryably until it is time.
const { joinRun, followRun, deleteSchedule, registerSearchAttributes } = proxyActivities<HandOverActivities>({
  taskQueue: workflowQueue,
  startToCloseTimeout: '10s',
  retry: { initialInterval: '200ms', backoffCoefficient: 1.4, maximumInterval: '5s' },
});

const scheduledBy = defineSearchAttributeKey('TemporalScheduledById', 'KEYWORD');

/** Gives search attributes to a run that another client started without them, if the namespace allows. */
export async function becomeSearchable(request: RunRequest): Promise<void> {
  if (isSearchable()) return;
  if (await registerSearchAttributes.executeWithOptions({ summary: 'Make this run searchable' }, []))
    makeSearchable(request);
}

/** Starts or joins the run that holds the request's ID, and gives its result. */
export async function joinAndFollow<Result>(
  request: RunRequest,
  onJoined?: (searchable: boolean) => void,
): Promise<Result> {
  const as = (verb: string): { summary: string } => ({ summary: shorten(`${verb} ${request.id}`, 120) });
  const { runId, searchable } = await joinRun.executeWithOptions(as('Start or join'), [request]);
  onJoined?.(searchable);
  return (await followRun.executeWithOptions(as('Follow'), [{ id: request.id, runId }])) as Result;
}

/** Has the run that holds the object's ID do the work, and ends as it does. Cancelling this run leaves that one alone. */
export async function handOver<Result>(request: RunRequest): Promise<Result> {
  const step = `Handed over to ${request.id}`;
  const shown: Progress = { id: request.id, state: 'running', step, steps: [], attempt: 1 };
  setHandler(progress, () => shown);
  // The holder may have ended or not yet begun; then a signal has nothing to act on.
  const passOn = (signal: string) => (): void => {
    getExternalWorkflowHandle(request.id)
      .signal(signal)
      .catch(() => undefined);
  };
  setHandler(changed, passOn(changed.name));
  setHandler(pause, passOn(pause.name));
  setHandler(resume, passOn(resume.name));

  try {
    const result = await joinAndFollow<Result>(request, (searchable) => {
      if (searchable) makeSearchable(request);
      display(request.summary, shown);
    });

    const schedule = workflowInfo().typedSearchAttributes.get(scheduledBy);
    if (schedule && (result as Partial<Gone> | undefined)?.state === 'Deleted') await deleteSchedule(schedule);
    shown.state = 'done';
    return result;
  } catch (error) {
    const problem = factsOf(error);
    Object.assign(shown, { state: 'failed', problem });
    throw failureOf(problem);
  } finally {
    display(request.summary, shown);
  }
}
