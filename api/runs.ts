import type { z } from 'zod';
import type { Lifecycle } from './lifecycles.js';
import type { ProblemFacts } from './problem.js';

/** A workflow type as starters and the workflow itself know it. `Given` is its input before defaults are filled in. */
export interface WorkflowSpec<Input = unknown, Result = unknown, Given = Input> {
  type: string;
  lifecycle: Lifecycle;
  input: z.ZodType<Input, Given>;
  /** The workflow ID that does the work. A run under any other ID hands over to it. */
  id(input: Input): string;
  /** One line for the Temporal UI. */
  summary(input: Input): string;
  /** Cancels another kind of run that holds the ID, and deletes its Schedule, instead of waiting for it. */
  preempts?: boolean;
  /** Only carries the type. */
  readonly result?: Result;
}

/** What it takes to start or join the run that holds an ID. */
export interface RunRequest {
  id: string;
  type: string;
  lifecycle: Lifecycle;
  input: unknown;
  summary: string;
  preempts: boolean;
}

export function requestFor<Input, Given>(spec: WorkflowSpec<Input, unknown, Given>, input: Input): RunRequest {
  const { type, lifecycle, preempts = false } = spec;
  return { id: spec.id(input), type, lifecycle, input, summary: spec.summary(input), preempts };
}

/** What a pass or a watch saw of an object. */
export interface Seen {
  /** A hash of everything that decides the work. */
  inputs: string;
  paused: boolean;
}

/** The payload of the `changed` signal. */
export interface Notice extends Partial<Seen> {
  /** The object is as it was, and only what it is made of has changed. No new pass is needed. */
  onlyParts?: boolean;
}

/** The result of a run whose object no longer exists. */
export interface Gone {
  state: 'Deleted';
}

export interface StepProgress {
  name: string;
  /** The stage that the step belongs to, if any. */
  stage?: string;
  state: 'running' | 'done' | 'failed';
  /** Milliseconds since 1970, like the other times here. */
  startedAt: number;
  endedAt?: number;
}

/** The answer to the `progress` query. */
export interface Progress {
  /** The ID that holds the object. In a run that handed over, it is not the run's own. */
  id: string;
  state: 'running' | 'retrying' | 'waiting' | 'paused' | 'done' | 'failed';
  /** The present or last step. */
  step: string;
  /** The steps of the present pass. */
  steps: StepProgress[];
  /** 1, plus the failures in a row. */
  attempt: number;
  problem?: ProblemFacts;
  nextRetryAt?: number;
}

export const searchAttributeNames = {
  lifecycle: 'SlipwayLifecycle',
  object: 'SlipwayObject',
  step: 'SlipwayStep',
} as const;

/** Temporal refuses longer Keyword values, and summaries over 400 bytes. */
export function shorten(text: string, most: number): string {
  return text.length <= most ? text : `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}
