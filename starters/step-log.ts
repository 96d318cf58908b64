/** An ID's steps and errors, from the histories of its latest runs. */
import type { Client } from '@temporalio/client';
import { decodePayloads, orElse } from '../activities/runs.js';
import { formatDuration } from '../api/duration.js';

/** The last run is often a check that found nothing to do, so it alone would say little. */
const runsRead = 3;

type Handle = ReturnType<Client['workflow']['getHandle']>;
type HistoryEvent = NonNullable<Awaited<ReturnType<Handle['fetchHistory']>>['events']>[number];

/** Oldest first. Empty if Temporal has no run, or no longer has it. */
export async function stepLog(client: Client, id: string): Promise<string[]> {
  const latest = await orElse(client.workflow.getHandle(id).describe(), undefined);
  if (!latest) return [];
  // Lists lag a little.
  const runIds = new Set([latest.runId]);
  for await (const { runId } of client.workflow.list({ query: `WorkflowId = '${id}'`, pageSize: runsRead }))
    if (runIds.add(runId).size >= runsRead) break;
  const runs = [...runIds].toReversed().map((runId) => orElse(linesOf(client, id, runId), []));
  return (await Promise.all(runs)).flat();
}

async function linesOf(client: Client, id: string, runId: string): Promise<string[]> {
  const handle = client.workflow.getHandle(id, runId);
  const [{ events }, { type, status, startTime, closeTime, raw }] = [
    await handle.fetchHistory(),
    await handle.describe(),
  ];
  const steps = new Map<string, { at: number; name: string; attempt?: number | null; end?: string }>();
  for (const event of events ?? []) {
    const at = timeOf(event);
    const scheduled = event.activityTaskScheduledEventAttributes;
    if (scheduled) {
      const name = (await summaryOf(client, id, event)) ?? scheduled.activityType?.name ?? '';
      steps.set(String(event.eventId), { at, name, end: pendingEnd(raw.pendingActivities, scheduled.activityId) });
    }
    const started = event.activityTaskStartedEventAttributes;
    const failed = event.activityTaskFailedEventAttributes ?? event.activityTaskTimedOutEventAttributes;
    const cancelled = event.activityTaskCanceledEventAttributes;
    const step = steps.get(
      String((started ?? failed ?? cancelled ?? event.activityTaskCompletedEventAttributes)?.scheduledEventId),
    );
    if (step && started) step.attempt = started.attempt;
    else if (step) {
      const after = `${formatDuration(at - step.at)}${(step.attempt ?? 1) > 1 ? `, attempt ${step.attempt}` : ''}`;
      step.end = failed
        ? `failed (${after}): ${failed.failure?.message}`
        : `${cancelled ? 'cut short' : 'done'} (${after})`;
    }
  }
  const failure = events?.at(-1)?.workflowExecutionFailedEventAttributes?.failure?.message;
  const ending = `${type} ${status.name.toLowerCase().replaceAll('_', ' ')}${failure ? `: ${failure}` : ''}`;
  return [
    `${startTime.toISOString()}  ${type} began, as run ${runId}`,
    ...[...steps.values()].map(({ at, name, end = 'cut short' }) => `${new Date(at).toISOString()}  ${name}: ${end}`),
    ...(closeTime ? [`${closeTime.toISOString()}  ${ending}`] : []),
  ];
}

type Pending = Awaited<ReturnType<Handle['describe']>>['raw']['pendingActivities'];

/** The attempts of a step in flight are not in the history yet. */
function pendingEnd(pending: Pending, activityId: string | null | undefined): string | undefined {
  const step = pending?.find((each) => each.activityId === activityId);
  return step && `in flight${step.lastFailure ? ` (attempt ${step.attempt}), after: ${step.lastFailure.message}` : ''}`;
}

function timeOf({ eventTime }: HistoryEvent): number {
  return Number(eventTime?.seconds ?? 0) * 1000 + Math.floor((eventTime?.nanos ?? 0) / 1e6);
}

async function summaryOf(
  client: Client,
  workflowId: string,
  { userMetadata }: HistoryEvent,
): Promise<string | undefined> {
  const { namespace, loadedDataConverter: converter } = client.options;
  const context = { type: 'workflow', namespace, workflowId } as const;
  const [payload] = await decodePayloads(
    converter.payloadCodecs,
    userMetadata?.summary ? [userMetadata.summary] : [],
    context,
  );
  return payload && converter.payloadConverter.fromPayload<string>(payload, context);
}
