import {
  CancellationScope,
  isCancellation,
  proxyLocalActivities,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { runChild } from '../../dist/workflows/engine/children.js';
import { changed } from '../../dist/workflows/engine/messages.js';

const { signal } = proxyLocalActivities({ startToCloseTimeout: '1m' });

/** A signal sent within the task that starts the child is handled by the next, before Temporal confirms the start. */
export async function parent(request) {
  const scope = new CancellationScope();
  setHandler(changed, () => scope.cancel());
  await signal(workflowInfo().workflowId);
  return scope.run(() => runChild(request)).catch((error) => (isCancellation(error) ? 'cancelled' : `${error}`));
}
