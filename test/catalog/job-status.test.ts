/** What a CatalogSource says while its Job gives no output. The cluster has no kubelet: the test plays the pod. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { jobs } from '../../activities/catalog/job/progress.js';
import { pods, secrets } from '../../api/kubernetes.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import { catalogFiles, catalogSource, packageEntries, readyCondition, removeCatalog, versions } from './support.js';

const namespace = 'catalogd-system';
/** Never dialled: the registry is on loopback. */
const proxy = 'http://me:hunter2@proxy.test:3128';
let stack: Stack;
let registry: DockerRegistry;

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([startStack({ crds: ['catalog'] }), startDockerRegistry()]);
  await stack.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  const login = JSON.stringify({ auths: { 'lab.test': { username: 'robot', password: 'hunter2' } } });
  const pull = { namespace, name: 'pull' };
  await stack.apply({ apiVersion: 'v1', kind: 'Secret', metadata: pull, stringData: { '.dockerconfigjson': login } });
  await stack.startWorker('catalog', {
    args: ['--catalog-unpack', 'job', '--pull-secret', `${namespace}/pull`],
    env: { https_proxy: proxy, http_proxy: '', no_proxy: '.lab.test' },
  });
});
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

const jobOf = async (catalog: string): Promise<any> =>
  (await stack.kube.list(jobs, { namespace })).find(({ metadata }) => metadata.name.startsWith(`${catalog}-`));
const untilReason = (reason: string) =>
  eventually(async () => expect(await readyCondition(stack.kube, 'slow')).toMatchObject({ status: 'False', reason }));

test('a cause that is mended leaves the status without waiting for the Job to end', async ({ skip }) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  await stack.apply(catalogSource('slow', `${registry.host}/slow:1`));
  await untilReason('ImageNotFound');

  const { digest } = await registry.pushCatalog('slow:1', catalogFiles(...packageEntries('slow', versions(1))));
  await untilReason('Unpacking');

  const job = await jobOf('slow');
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

test("a Job gets the worker's proxy, and a login that opm can read, from a Secret that goes with it", async ({
  skip,
}) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  const { image } = await registry.pushCatalog('private:1', catalogFiles(...packageEntries('private', versions(1))));
  await stack.apply(catalogSource('private', image));
  await stack.untilState('catalog/private', 'Working');

  const job = await jobOf('private');
  const { initContainers, volumes } = job.spec.template.spec;
  const name = volumes.at(-1).secret.secretName;
  const { data } = (await stack.kube.get(secrets, { namespace, name }))!;
  expect(initContainers[0].env.slice(2)).toEqual([
    { name: 'HTTPS_PROXY', valueFrom: { secretKeyRef: { name, key: 'HTTPS_PROXY' } } },
    { name: 'NO_PROXY', value: '.lab.test' },
  ]);
  expect(atob(data!.HTTPS_PROXY!)).toBe(proxy);
  expect(JSON.parse(atob(data!['.dockerconfigjson']!))).toEqual({
    auths: { 'lab.test': { auth: btoa('robot:hunter2') } },
  });
  expect(JSON.stringify(job) + (await stack.everythingRecorded())).not.toContain('hunter2');

  await removeCatalog(stack, 'private');
  expect(await stack.kube.get(secrets, { namespace, name })).toBeUndefined();
});
