import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { CancellationScope, getExternalWorkflowHandle, isCancellation, sleep, startChild } from '@temporalio/workflow';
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

/** Child runs whose outcome is read from Kubernetes, so that only their ending matters here. */
export class Children {
  readonly #open = new Set<string>();
  /** Counts the children that have ended. */
  ended = 0;

  get ids(): string[] {
    return [...this.#open];
  }

  /** Starts the run, or tells it of a change if it is being followed already. */
  start(request: RunRequest): void {
    if (this.#open.has(request.id)) {
      void tell(request.id);
      return;
    }
    this.#open.add(request.id);
    const scope = CancellationScope.current();
    void runChild(request)
      // One that ends without leaving a record, as when it is terminated, is started again: not in a tight loop.
      .catch((error: unknown) => (isCancellation(error) && scope.consideredCancelled ? undefined : sleep(1000)))
      .catch(() => undefined)
      .finally(() => {
        this.#open.delete(request.id);
        this.ended++;
      });
  }
}
