import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sshOf } from '../../activities/host/connect.js';
import { parseHostSpec } from '../../activities/host/description.js';
import { Downloader } from '../../activities/host/downloader.js';
import { checkNode, claimHost, install, joinCluster } from '../../activities/host/provision.js';
import type { Step } from '../../activities/host/step.js';
import type { HostEvent, NodeSource } from '../../activities/host/source.js';
import { secrets } from '../../api/kubernetes.js';
import { ContentCache } from '../../clients/cache.js';
import { createDispatcher } from '../../clients/http.js';
import { embeddedContext } from '../../clients/kubernetes/index.js';
import { startLab, whyNoHosts, type Lab } from '../support/hosts/index.js';

const skip = whyNoHosts();

describe.skipIf(skip)(`a host without Cluster API${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 400_000 }, () => {
  let lab: Lab;
  const dispatcher = createDispatcher();
  beforeAll(async () => void (lab = await startLab()), 900_000);
  afterAll(() => Promise.all([lab?.stop(), dispatcher.destroy()]));

  test('joins from an address, a key and a kubeconfig, with a token that lasts only as long as the join', async () => {
    const [guest] = await Promise.all([lab.addHost(), lab.controlPlane.makeJoinable()]);
    const { kube, kubeconfig, version } = lab.controlPlane;
    const tokens = async () =>
      (await kube.list(secrets, { namespace: 'kube-system' })).map(({ metadata }) => metadata.name);
    const before = await tokens();

    const { address, internalAddress, port } = guest;
    const given = { name: 'plain', address, internalAddress, kubernetesVersion: version, clusterName: 'edge' };
    const events: HostEvent[] = [];
    const source: NodeSource = {
      read: async () => undefined,
      access: async () => undefined,
      describe: async () => ({
        owner: { id: 'uid-1', name: 'a test' },
        login: { host: address, port, user: 'root', privateKey: lab.credentials.privateKey, hostKeys: guest.hostKeys },
        spec: parseHostSpec({ ...given, component: { host: lab.downloads.url } }, 'The host'),
      }),
      cluster: async () => ({
        context: embeddedContext(Buffer.from(kubeconfig), 'test'),
        nodeName: 'plain',
        waitUntilHealthy: false,
      }),
      record: async (_host, event) => void events.push(event),
    };
    const step: Step = {
      source,
      ssh: sshOf({}),
      downloader: new Downloader(new ContentCache({ dir: join(lab.dir, 'cache') }), dispatcher),
      host: { target: { namespace: 'a', name: 'b' }, goal: 'provision', inputs: '', paused: false },
      signal: new AbortController().signal,
      note: () => undefined,
    };

    const { phases, joinAttempt } = await claimHost(step);
    for (const phase of phases) await install(step, phase);
    // As when an attempt that has timed out runs on beside its retry.
    const joins = await Promise.allSettled([joinCluster(step, joinAttempt), joinCluster(step, joinAttempt)]);
    expect(joins).toContainEqual({ status: 'fulfilled', value: { state: 'joined', failedCommands: [] } });

    // It has no network plugin.
    expect(await checkNode(step)).toMatchObject({ name: 'plain', healthy: false });
    expect(await tokens()).toEqual(before);
    expect(await claimHost(step)).toEqual({ settings: false, phases: [], joinAttempt: 1 });
    expect(await guest.sh('grep -c " join kubeadm -" /var/lib/slipway/ledger')).toBe('1');
    expect(events.at(-2)).toEqual({ type: 'claiming' });
  });
});
