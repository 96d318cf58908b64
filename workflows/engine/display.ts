import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { searchAttributeNames, shorten, type Progress, type RunRequest } from '../../api/runs.js';

const keys = {
  lifecycle: defineSearchAttributeKey(searchAttributeNames.lifecycle, 'KEYWORD'),
  object: defineSearchAttributeKey(searchAttributeNames.object, 'KEYWORD'),
  step: defineSearchAttributeKey(searchAttributeNames.step, 'KEYWORD'),
};

/** True once the run carries slipway's search attributes, which proves that the namespace has them. */
export function isSearchable(): boolean {
  return workflowInfo().typedSearchAttributes.get(keys.object) !== undefined;
}

export function makeSearchable(request: RunRequest): void {
  upsertSearchAttributes(attributesOf(request));
}

/** What a child run starts with. */
export function searchAttributesFor(request: RunRequest): SearchAttributePair[] {
  return isSearchable() ? attributesOf(request) : [];
}

function attributesOf({ lifecycle, id }: RunRequest): SearchAttributePair[] {
  return [
    { key: keys.lifecycle, value: lifecycle },
    { key: keys.object, value: shorten(id, 255) },
  ];
}

/**
 * Shows the run's state in the Temporal UI: in the step attribute for lists, and in the details on its page. Each change
 * of the attribute is an event, so it does not follow the steps that lead back to where the run `wasStuck`.
 */
export function display(summary: string, progress: Progress, wasStuck = false): void {
  const { state, step, attempt, problem, nextRetryAt } = progress;
  const heading = {
    running: step,
    done: 'Done',
    paused: 'Paused',
    waiting: 'Waiting',
    retrying: 'Retrying',
    failed: 'Failed',
  }[state];
  const stuck = problem && ['waiting', 'retrying', 'failed'].includes(state);
  const value = shorten(stuck ? `${heading}: ${problem.reason}` : heading, 200);
  const stands = wasStuck && state === 'running';
  if (!stands && isSearchable() && workflowInfo().typedSearchAttributes.get(keys.step) !== value) {
    upsertSearchAttributes([{ key: keys.step, value }]);
  }
  const lines = [
    `**${literal(summary)}**`,
    state === 'done' ? 'Done.' : `Step: ${literal(step)} (${state}${attempt > 1 ? `, attempt ${attempt}` : ''})`,
    problem && `${stuck ? 'Cause' : 'Last problem'}: ${literal(problem.message)}`,
    problem?.fix && `What to do: ${literal(problem.fix)}`,
    nextRetryAt && `Next attempt: ${new Date(nextRetryAt).toISOString()}, or as soon as the object changes`,
  ];
  setCurrentDetails(lines.filter(Boolean).join('\n\n'));
}

/** The UI renders Markdown, and messages hold users' text. */
function literal(text: string): string {
  return text.replace(/[\\`*_[\]<>#|~&]/g, '\\$&').replace(/\s+/g, ' ');
}
