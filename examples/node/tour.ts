import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ownerReferenceTo } from '../../api/kubernetes.js';
import { clusterApiKinds, kkInstances, kkMachines } from '../../api/node/objects.js';
import { freePort, LOOPBACK } from '../../sandbox/ports.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

/** A test host needs root, so this stop shows a run that waits for a host which is off. */
export async function showNode(tour: Tour): Promise<void> {
  heading('node: a KKInstance waits for its host, and says why');
  const { kube } = tour;
  const ref = { namespace: 'default', name: 'worker-1' };
  const example = await readFile(examplePath('node/worker.yaml'), 'utf8');
  const manifests = example.replaceAll('192.0.2.12', LOOPBACK).replace('user: admin', `port: ${await freePort()}`);
  await slipway(tour, ['apply', '-f', '-', '--no-wait'], manifests);

  // Cluster API's and KubeKey's controllers would make these links.
  const owners = [
    [kkMachines, clusterApiKinds('v1beta1').machines],
    [kkInstances, kkMachines],
  ] as const;
  for (const [kind, ownerKind] of owners) {
    const owner = await kube.get(ownerKind, ref);
    await kube.patch(kind, ref, { metadata: { ownerReferences: owner && [ownerReferenceTo(owner)] } });
  }

  const hasTried = async (): Promise<boolean> =>
    JSON.stringify(await kube.get(kkInstances, ref)).includes('HostUnreachable');
  for (const deadline = Date.now() + 120_000; !(await hasTried()); await sleep(200)) {
    if (Date.now() > deadline) throw new Error('The worker has not tried to reach the host');
  }
  await slipway(tour, ['status', 'node/default/worker-1']);
  console.log('There is no such host here, so the KKInstance is deleted again.');
  await kube.delete(kkInstances, ref);
}
