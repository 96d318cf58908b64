import { createRequire } from 'node:module';
import { isProblem, type ProblemFacts } from '../api/problem.js';
import type { Slipway } from './client.js';

export interface Versions {
  slipway: string;
  /** That of the API server which holds slipway's objects. */
  kubernetes?: string;
  temporal?: string;
  /** Why a server's is missing. */
  problems: ProblemFacts[];
}

export async function versions(slipway: Slipway): Promise<Versions> {
  const { version } = createRequire(import.meta.url)('slipway/package.json') as { version: string };
  const problems: ProblemFacts[] = [];
  const note = (error: unknown): undefined => {
    if (!isProblem(error)) throw error;
    problems.push(error.facts);
  };
  const [kubernetes, temporal] = await Promise.all([
    slipway
      .kube()
      .then((kube) => kube.request<{ gitVersion: string }>({ action: 'read the version', path: '/version' }))
      .catch(note),
    slipway
      .runs()
      .then(({ client }) => client.workflowService.getSystemInfo({}))
      .catch(note),
  ]);
  return { slipway: version, kubernetes: kubernetes?.gitVersion, temporal: temporal?.serverVersion, problems };
}
