import { proxyActivities } from '@temporalio/workflow';

/** The least that Temporal can be asked to do: one activity that does nothing. */
export function bare() {
  return proxyActivities({ startToCloseTimeout: '1m' }).nothing();
}
