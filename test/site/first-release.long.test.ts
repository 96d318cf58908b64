/** Installs the first release from this repository's history, and takes a Site over from it in mid-flight. */
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { spawn } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { selectorOf } from '../../activities/site/names.js';
import { configMaps } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { siteMachines } from '../../api/site/machine.js';
import { crdsText } from '../../starters/crds.js';
import { BRIDGE_NETWORK, whyNoHosts } from '../support/hosts/index.js';
import { run } from '../support/hosts/root.js';
import { eventually } from '../support/stack.js';
import { joinsOf, startSiteLab } from './lab.js';
import { ref, siteIn } from './sites.js';

const RELEASE = '5bb8c4c90740de0428e9b7878c318ac37d404e05';
const PATIENCE_MS = 600_000;

async function installRelease() {
  const dir = join(tmpdir(), `slipway-${RELEASE}`);
  if (!existsSync(join(dir, 'dist/workflow-bundle.js'))) {
    await mkdir(dir, { recursive: true });
    await run('sh', ['-ec', 'git archive "$1" | tar -xC "$2"; cd "$2"; node scripts/ready.js', 'sh', RELEASE, dir]);
  }
  return dir;
}

test(
  'a Site that the first release leaves half done is finished, with no host reset or trusted anew',
  { timeout: 2_400_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    const release = await installRelease();
    const world = await startSiteLab(3, { crdFiles: [join(release, 'deploy/crds/site/sites.yaml')] });
    onTestFinished(() => world.stop(), 120_000);
    const { stack, cluster, guests, machines } = world;
    const site = siteIn(stack, 'edge');
    const write = (...indexes: number[]) =>
      stack.apply(
        world.file('edge', { machines: indexes.map((index) => machines[index]), manifests: [], catalogs: [] }),
      );
    const records = () => stack.kube.list(configMaps, selectorOf(ref('edge')));
    const uidOf = async (name: string) => (await cluster.get(nodes, { name }))?.metadata.uid;
    for (const guest of guests)
      await guest.sh('mkdir -p /etc/cni/net.d; echo "$1" >/etc/cni/net.d/10.conflist', BRIDGE_NETWORK);

    const args = ['worker', '--lifecycles', 'site', '--health-listen', '127.0.0.1:0'];
    const old = spawn(process.execPath, [join(release, 'dist/starters/cli/main.js'), ...args], {
      env: stack.env,
      stdio: 'ignore',
    });
    onTestFinished(() => void old.kill('SIGKILL'));
    await write(0, 1);
    await site.until('Ready', PATIENCE_MS);
    expect((await stack.cli(['doctor'])).stdout).toContain('may be of the first release');
    await write(0, 2);
    await site.shows('worker-2', 'ApprovalNeeded');
    await eventually(() => guests[2]!.sh('test -d /var/lib/slipway/jobs/join-1/started'), PATIENCE_MS);
    old.kill('SIGKILL');
    const keys = (await records()).map(({ data }) => JSON.parse(data!.facts!).hostKey);
    const uids = [await uidOf('worker-1'), await uidOf('worker-2')];
    const inFlight = await Promise.all(
      [site.id, `${site.id}/node/worker-3`].map((id) => stack.client.workflow.getHandle(id).describe()),
    );
    expect(inFlight.map(({ status }) => status.name)).toEqual(['RUNNING', 'RUNNING']);
    // If the record of its key were lost, this one would be trusted as the first.
    await guests[1]!.changeHostKeys();

    await stack.startWorker('site');
    await eventually(
      async () => expect((await site.get())?.status?.outcome?.fix).toContain('slipway crds site'),
      PATIENCE_MS,
    );
    await stack.apply(crdsText(['site']));
    await site.shows('worker-3', 'NodeReady', PATIENCE_MS);
    await site.shows('worker-2', 'ApprovalNeeded');
    const migrated = await stack.kube.list(siteMachines);
    expect(migrated.map(({ status }) => Object.values(status!.hostKeys!)[0])).toEqual(keys);
    expect([await records(), await Promise.all(guests.map(joinsOf))]).toEqual([[], [1, 1, 1]]);
    expect([await uidOf('worker-1'), await uidOf('worker-2')]).toEqual(uids);
    const [siteRun, machineRun] = inFlight.map(({ workflowId, runId }) =>
      stack.client.workflow.getHandle(workflowId, runId),
    );
    expect(await machineRun!.result()).toMatchObject({ state: 'Ready' });

    await site.cli('approve', '--no-wait');
    await site.shows('worker-2', 'HostKeyChanged');
    expect(await site.cli('approve', 'worker-2', '--abandon')).toMatchObject({ code: 0 });
    expect(await siteRun!.result()).toMatchObject({ state: 'Ready', machines: 2 });
  },
);
