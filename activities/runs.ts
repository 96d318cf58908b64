import { isDeepStrictEqual } from 'node:util';
import {
  isGrpcServiceError,
  ScheduleNotFoundError,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowFailedError,
  WorkflowNotFoundError,
  type Client,
  type Connection,
  type WorkflowStartOptions,
} from '@temporalio/client';
import { ApplicationFailure, defaultPayloadConverter, defineSearchAttributeKey } from '@temporalio/common';
import { workflowQueue } from '../api/lifecycles.js';
import { type ProblemFacts } from '../api/problem.js';
import { searchAttributeNames, shorten, type RunRequest, type Seen } from '../api/runs.js';

const grpc = { invalidArgument: 3, alreadyExists: 6, permissionDenied: 7, unimplemented: 12 };
const keyword = 2;

/** Starts, joins and signals the runs that hold objects' IDs. Watches, commands and hand-overs all go through it. */
export class Runs {
  readonly client: Client;
  #searchable?: Promise<boolean>;

  constructor(client: Client) {
    this.client = client;
  }

  /** Whether the namespace has slipway's search attributes. They are registered if they are missing and we may. */
  searchable({ refresh = false } = {}): Promise<boolean> {
    if (refresh) this.#searchable = undefined;
    return (this.#searchable ??= this.#registerSearchAttributes().catch((error: unknown) => {
      if (hasCode(error, grpc.permissionDenied, grpc.unimplemented, grpc.invalidArgument)) return false;
      this.#searchable = undefined;
      if (hasCode(error, grpc.alreadyExists)) return true;
      throw error;
    }));
  }

  /** Tells the open run to look again, or starts one. */
  async signalOrStart(request: RunRequest, seen?: Seen): Promise<void> {
    await this.#starting(request, (options) =>
      this.client.workflow.signalWithStart(request.type, {
        ...options,
        signal: 'changed',
        signalArgs: (seen ? [seen] : []) as Seen[],
      }),
    );
  }

  /** The new run's ID, or undefined if one is open already. */
  async startUnlessOpen(request: RunRequest): Promise<string | undefined> {
    try {
      const handle = await this.#starting(request, (options) => this.client.workflow.start(request.type, options));
      return handle.firstExecutionRunId;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      throw error;
    }
  }

  /** False if no run is open. */
  async signalIfOpen(id: string, signal: 'changed' | 'pause' | 'resume', ...args: unknown[]): Promise<boolean> {
    return orElse(
      this.client.workflow
        .getHandle(id)
        .signal(signal, ...args)
        .then(() => true),
      false,
    );
  }

  /** The ID of a run that will do the work afresh, or undefined while a run of another type or input holds the ID. */
  async join(request: RunRequest): Promise<string | undefined> {
    if (request.preempts) await this.deleteSchedule(request.id);
    for (let attempt = 0; attempt < 5; attempt++) {
      const started = await this.startUnlessOpen(request);
      if (started) return started;

      const holder = await this.holder(request.id);
      if (!holder) continue;
      const handle = this.client.workflow.getHandle(request.id, holder.runId);
      if (holder.type !== request.type || !isDeepStrictEqual(holder.input, JSON.parse(JSON.stringify(request.input)))) {
        if (request.preempts && holder.type !== request.type) await orElse(handle.cancel(), undefined);
        return undefined;
      }
      if (
        await orElse(
          handle.signal('changed').then(() => true),
          false,
        )
      )
        return holder.runId;
    }
    return undefined;
  }

  /** The latest run under an ID, open or not, and what it was started with. */
  async holder(id: string): Promise<{ runId: string; type: string; input: unknown } | undefined> {
    const run = await orElse(this.client.workflow.getHandle(id).describe(), undefined);
    if (!run) return undefined;
    const { history } = await this.client.workflowService.getWorkflowExecutionHistory({
      namespace: this.client.options.namespace,
      execution: { workflowId: id, runId: run.runId },
      maximumPageSize: 1,
    });
    const [payload] = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
    return { runId: run.runId, type: run.type, input: payload && defaultPayloadConverter.fromPayload(payload) };
  }

  /** False if there was none. */
  async deleteSchedule(scheduleId: string): Promise<boolean> {
    return orElse(
      this.client.schedule
        .getHandle(scheduleId)
        .delete()
        .then(() => true),
      false,
    );
  }

  async #starting<T>(request: RunRequest, start: (options: WorkflowStartOptions) => Promise<T>): Promise<T> {
    const options = {
      workflowId: request.id,
      taskQueue: workflowQueue,
      args: [request.input],
      staticSummary: shorten(request.summary, 120),
    };
    if (!(await this.searchable())) return start(options);
    const typedSearchAttributes = [
      { key: defineSearchAttributeKey(searchAttributeNames.lifecycle, 'KEYWORD'), value: request.lifecycle },
      { key: defineSearchAttributeKey(searchAttributeNames.object, 'KEYWORD'), value: shorten(request.id, 255) },
    ];
    try {
      return await start({ ...options, typedSearchAttributes });
    } catch (error) {
      if (!hasCode(error, grpc.invalidArgument)) throw error;
      // Temporal has lost the attributes, or does not know them yet. The run will ask for them itself.
      this.#searchable = undefined;
      return start(options);
    }
  }

  async #registerSearchAttributes(): Promise<boolean> {
    const { namespace } = this.client.options;
    const { operatorService } = this.client.connection as Connection;
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    const missing = Object.values(searchAttributeNames).filter((name) => !(name in customAttributes));
    if (missing.length > 0) {
      await operatorService.addSearchAttributes({
        namespace,
        searchAttributes: Object.fromEntries(missing.map((name) => [name, keyword])),
      });
    }
    return true;
  }
}

/** Why a run ended without a result. */
export function factsOfFailedRun({ cause }: WorkflowFailedError, id: string): ProblemFacts {
  const [facts] = (cause instanceof ApplicationFailure ? (cause.details ?? []) : []) as (ProblemFacts | undefined)[];
  if (facts?.kind) return facts;
  const message = `The run of ${id} was stopped: ${cause?.message ?? 'no reason was given'}`;
  return { kind: 'blocked', reason: 'RunStopped', message, fix: `Run \`slipway sync ${id}\` to start it again.` };
}

/** What `promise` gives, or the fallback if Temporal has no such open workflow or Schedule. */
export async function orElse<T, Fallback>(promise: Promise<T>, fallback: Fallback): Promise<T | Fallback> {
  try {
    return await promise;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError || error instanceof ScheduleNotFoundError) return fallback;
    throw error;
  }
}

function hasCode(error: unknown, ...codes: number[]): boolean {
  if (isGrpcServiceError(error)) return codes.includes(error.code);
  return error instanceof Error && hasCode(error.cause, ...codes);
}
