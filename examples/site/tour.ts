import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { secrets } from '../../api/kubernetes.js';
import { sites } from '../../api/site/index.js';
import { startCluster } from '../../sandbox/index.js';
import { freePort, LOOPBACK } from '../../sandbox/ports.js';
import { heading, slipway, type Tour } from '../tour/tour.js';

const ref = { namespace: 'default', name: 'edge-1' };

/** A test host needs root, so this stop's machine is off. `npm run demo:site` has four that are on. */
export async function showSite(tour: Tour): Promise<void> {
  heading('site: one object makes a control plane joinable, and says which machine it waits for');
  const { kube } = tour;
  const dir = join(tour.stack.dir, 'site');
  const cluster = await startCluster({ dir });
  try {
    const data = { value: await readFile(cluster.kubeconfig, 'base64'), password: btoa('unused') };
    await kube.apply(secrets, { apiVersion: 'v1', kind: 'Secret', metadata: ref, data });
    const spec = {
      controlPlane: { kubeconfigSecret: { name: ref.name } },
      machines: [{ name: 'worker-1', ssh: { address: LOOPBACK, port: await freePort(), secret: ref.name } }],
    };
    const site = JSON.stringify({ apiVersion: sites.apiVersion, kind: sites.kind, metadata: ref, spec });
    await slipway(tour, ['apply', '-f', '-', '--no-wait'], site);

    const hasLooked = async (): Promise<boolean> =>
      (await kube.get(sites, ref))?.status?.outcome?.reason === 'HostNotAnswering';
    for (const deadline = Date.now() + 120_000; !(await hasLooked()); await sleep(200)) {
      if (Date.now() > deadline) throw new Error('The worker has not tried to reach the machine');
    }
    await slipway(tour, ['status', 'site/default/edge-1']);
    await kube.delete(sites, ref);
  } finally {
    await cluster.stop();
    await rm(dir, { recursive: true, force: true });
  }
}
