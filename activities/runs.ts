import { isDeepStrictEqual } from 'node:util';
import {
  ScheduleNotFoundError,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowFailedError,
  WorkflowNotFoundError,
  type Client,
  type WorkflowStartOptions,
} from '@temporalio/client';
import {
  ApplicationFailure,
  defineSearchAttributeKey,
  type Payload,
  type PayloadCodec,
  type SerializationContext,
} from '@temporalio/common';
import { workflowQueue } from '../api/lifecycles.js';
import { type ProblemFacts } from '../api/problem.js';
import { searchAttributeNames, shorten, type RunRequest, type Seen } from '../api/runs.js';
import { grpc, hasCode, SearchAttributes } from './search-attributes.js';

/** Starts, joins and signals the runs that hold objects' IDs. Watches, commands and hand-overs all go through it. */
export class Runs {
  readonly client: Client;
  readonly #attributes: SearchAttributes;

  constructor(client: Client) {
    this.client = client;
    this.#attributes = new SearchAttributes(client);
  }

  /** Whether the namespace has slipway's search attributes. They are registered if they are missing and we may. */
  async searchable({ refresh = false } = {}): Promise<boolean> {
    return (await this.#attributes.exist({ refresh })) ?? false;
  }

  /** The same, asked anew. Undefined while Temporal has a passing fault. */
  searchableNow(): Promise<boolean | undefined> {
    return this.#attributes.exist({ refresh: true });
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
    const { namespace, loadedDataConverter: converter } = this.client.options;
    const { history } = await this.client.workflowService.getWorkflowExecutionHistory({
      namespace,
      execution: { workflowId: id, runId: run.runId },
      maximumPageSize: 1,
    });
    const stored = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
    const context = { type: 'workflow', namespace, workflowId: id } as const;
    const [payload] = await decodePayloads(converter.payloadCodecs, stored, context);
    return {
      runId: run.runId,
      type: run.type,
      input: payload && converter.payloadConverter.fromPayload(payload, context),
    };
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
      this.#attributes.forget();
      return start(options);
    }
  }
}

/** For payloads that the SDK hands over as they are stored. The last codec to encode is the first to decode. */
export async function decodePayloads(
  codecs: PayloadCodec[],
  stored: Payload[],
  context: SerializationContext,
): Promise<Payload[]> {
  let payloads = stored;
  for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads, context);
  return payloads;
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
