import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { ClientOptions, WorkflowClientInterceptor } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { decodePayloads } from '../activities/runs.js';
import { blocked, messageOf, type Problem } from '../api/problem.js';

/** What a Temporal client needs to use the codecs of the module at `path`. */
export async function codecOptions(
  path: string | undefined,
  namespace: string,
): Promise<Pick<ClientOptions, 'dataConverter' | 'interceptors'>> {
  if (!path) return {};
  const payloadCodecs = await loadCodecs(path);
  return { dataConverter: { payloadCodecs }, interceptors: { workflow: [decodingNotes(payloadCodecs, namespace)] } };
}

async function loadCodecs(path: string): Promise<PayloadCodec[]> {
  const invalid = (why: string): Problem =>
    blocked('InvalidInput', `SLIPWAY_CODEC names ${path}, which ${why}`, {
      fix: 'Name a JavaScript module that exports `payloadCodecs`: a list of objects with `encode` and `decode`.',
    });
  const module = (await import(pathToFileURL(resolve(path)).href).catch((error: unknown) => {
    // A parser's message quotes its input, which may be a key.
    throw invalid(`cannot be loaded (${error instanceof SyntaxError ? 'a syntax error' : messageOf(error)})`);
  })) as { payloadCodecs?: unknown; default?: { payloadCodecs?: unknown } };
  // Node shows a CommonJS module's exports as its default.
  const codecs = module.payloadCodecs ?? module.default?.payloadCodecs;
  if (Array.isArray(codecs) && codecs.length > 0 && codecs.every(isCodec)) return codecs;
  throw invalid('exports no codecs');
}

function isCodec(given: Partial<PayloadCodec> | undefined): given is PayloadCodec {
  return typeof given?.encode === 'function' && typeof given.decode === 'function';
}

/** A step's note is its heartbeat, which the SDK leaves encoded in a run's description. */
function decodingNotes(codecs: PayloadCodec[], namespace: string): WorkflowClientInterceptor {
  return {
    async describe(input, next) {
      const description = await next(input);
      const workflowId = input.workflowExecution.workflowId ?? undefined;
      for (const { heartbeatDetails, activityId } of description.pendingActivities ?? []) {
        if (!heartbeatDetails?.payloads) continue;
        heartbeatDetails.payloads = await decodePayloads(codecs, heartbeatDetails.payloads, {
          type: 'activity',
          namespace,
          workflowId,
          activityId: activityId ?? undefined,
          isLocal: false,
        });
      }
      return description;
    },
  };
}
