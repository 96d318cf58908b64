import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';
import { configuration } from '../pxe/site.js';
import { hasHelm, NO_HELM } from '../support/chart.js';
import { startStack, type Stack } from '../support/stack.js';

let stack: Stack;
beforeAll(async () => void (stack = await startStack({ crds: ['pxe'] })));
afterAll(() => stack?.stop());

test("with a limited release's rights, status and pause --all cover its namespaces and say what they leave out", async ({
  skip,
}) => {
  skip(!hasHelm, NO_HELM);
  const inTeam = configuration('ours', 'localhost:1/os');
  await stack.apply(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team' } },
    { ...inTeam, metadata: { ...inTeam.metadata, namespace: 'team' } },
    configuration('theirs', 'localhost:1/os'),
  );
  const KUBECONFIG = join(stack.dir, 'pod.kubeconfig');
  await writeKubeconfig(KUBECONFIG, {
    url: stack.cluster.url,
    ca: readFileSync(stack.cluster.caFile, 'utf8'),
    token: await stack.workerToken('pxe', ['--namespaces', 'team']),
  });
  const env = { KUBECONFIG, SLIPWAY_NAMESPACES: 'team' };

  const stderr = expect.stringMatching(/Left out .*catalogsources.* serverbootconfigurations outside team/);
  await expect
    .poll(() => stack.cli(['pause', '--all'], { env }))
    .toMatchObject({ code: 0, stdout: 'pxe/team/ours paused\n', stderr });
  const status = await stack.cli(['status', '--json'], { env });
  expect(status).toMatchObject({ code: 0, stderr });
  expect(JSON.parse(status.stdout)).toMatchObject([{ id: 'pxe/team/ours', state: 'Paused' }]);
  expect(await stack.cli(['status'], { env: { KUBECONFIG } })).toMatchObject({ code: 1 });
});
