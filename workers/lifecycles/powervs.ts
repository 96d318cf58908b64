import { createPowerVSActivities } from '../../activities/powervs/index.js';
import { IbmAccount } from '../../clients/ibmcloud/index.js';
import { Kube } from '../../clients/kubernetes/index.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

/** The installer's variables, in its order. */
const keyVariables = ['IC_API_KEY', 'IBMCLOUD_API_KEY', 'BM_API_KEY', 'BLUEMIX_API_KEY'];

export async function powervs({ settings, log }: WorkerContext): Promise<LifecycleParts> {
  const apiKey = keyVariables.map((name) => process.env[name]?.trim()).find(Boolean);
  if (!apiKey) log.warn('IC_API_KEY is not set: every PowerVS run that this worker takes will fail');
  const ibm = new IbmAccount({ apiKey, endpoints: settings.ibmEndpoint, caFile: settings.caFile });
  return {
    activities: createPowerVSActivities({ ibm, openKube: () => Kube.fromEnvironment() }),
    close: () => ibm.close(),
  };
}
