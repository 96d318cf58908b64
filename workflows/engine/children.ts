import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { CancellationScope, getExternalWorkflowHandle, startChild } from '@temporalio/workflow';
import { workflowQueue } from '../../api/lifecycles.js';
import { shorten, type RunRequest, type Seen } from '../../api/runs.js';
import { searchAttributesFor } from './display.js';
import { joinAndFollow } from './hand-over.js';
import { changed } from './messages.js';

/** Runs a lifecycle as a child that outlives this run. If its ID is taken, the run that holds it is joined instead. */
export async function runChild<Result>(request: RunRequest): Promise<Result> {
  try {
    const starting = startChild(request.type, {
      workflowId: request.id,
      taskQueue: workflowQueue,
      args: [request.input],
      parentClosePolicy: 'ABANDON',
      cancellationType: 'ABANDON',
      staticSummary: shorten(request.summary, 120),
      typedSearchAttributes: searchAttributesFor(request),
    });
    // The SDK never settles a start that is cancelled after Temporal has accepted it, but before it has confirmed it.
    const child = await Promise.race([starting, CancellationScope.current().cancelRequested]);
    return (await child.result()) as Result;
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    return joinAndFollow<Result>(request);
  }
}

/** Has a run look again, if it is still open. */
export function tell(id: string, seen?: Partial<Seen>): Promise<void> {
  return getExternalWorkflowHandle(id)
    .signal(changed, seen)
    .catch(() => undefined);
}
