/** What a CatalogSource says while its Job gives no output. The cluster has no kubelet: the test plays the pod. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { jobs } from '../../activities/catalog/job/progress.js';
import { pods } from '../../api/kubernetes.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import { catalogFiles, catalogSource, packageEntries, readyCondition, versions } from './support.js';

const namespace = 'catalogd-system';
let stack: Stack;
let registry: DockerRegistry;

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([startStack({ crds: ['catalog'] }), startDockerRegistry()]);
  await stack.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  await stack.startWorker('catalog', { args: ['--catalog-unpack', 'job'] });
});
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

const untilReason = (reason: string) =>
  eventually(async () => expect(await readyCondition(stack.kube, 'slow')).toMatchObject({ status: 'False', reason }));

test('a cause that is mended leaves the status without waiting for the Job to end', async ({ skip }) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  await stack.apply(catalogSource('slow', `${registry.host}/slow:1`));
  await untilReason('ImageNotFound');

  const { digest } = await registry.pushCatalog('slow:1', catalogFiles(...packageEntries('slow', versions(1))));
  await untilReason('Unpacking');

  const [job] = await stack.kube.list(jobs, { namespace });
  const metadata = { namespace, name: 'unpacker', labels: { 'controller-uid': job!.metadata.uid } };
  await stack.apply({ apiVersion: 'v1', kind: 'Pod', metadata, spec: (job as any).spec.template.spec });
  const podIs = (state: object) =>
    stack.kube.patch(
      pods,
      metadata,
      { status: { initContainerStatuses: [{ name: 'unpacker', state }] } },
      { subresource: 'status' },
    );
  await podIs({ waiting: { reason: 'ImagePullBackOff' } });
  await untilReason('UnpackCannotStart');

  await podIs({ running: {} });
  expect(await stack.untilState('catalog/slow', 'Working')).toMatchObject({
    reason: 'Unpacking',
    message: expect.stringContaining(digest),
  });
});
