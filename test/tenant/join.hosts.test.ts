import { chmod, copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMaps, secrets } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { clusterInfo, tokenRef } from '../../clients/kubernetes/bootstrap-tokens.js';
import { secretValue } from '../../clients/kubernetes/index.js';
import { findProgram } from '../../sandbox/index.js';
import { ENDPOINT, GUEST_KUBELET, startControlPlane, type ControlPlane } from '../support/hosts/control-plane.js';
import { startGuest, type Guest } from '../support/hosts/guest.js';
import { startNetwork, type TestNetwork } from '../support/hosts/network.js';
import { whichProgram, whyNoHosts } from '../support/hosts/root.js';
import { startStack, type Stack } from '../support/stack.js';
import { addPlane, BOTH_ADDONS, OWNED } from './support.js';

const KUBELET_UNIT = `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
`;

describe.skipIf(whyNoHosts())(whyNoHosts() ?? 'on a control plane that only slipway has prepared', () => {
  let stack: Stack;
  let network: TestNetwork;
  let tenant: ControlPlane;
  let guest: Guest;
  let id: string;

  beforeAll(async () => {
    network = await startNetwork();
    [stack, tenant, guest] = await Promise.all([
      startStack({ crds: ['tenant'] }),
      startControlPlane(network),
      startGuest(network),
    ]);
    const configurationJSONPatches = Object.entries(GUEST_KUBELET).map(([key, value]) => ({
      op: 'replace',
      path: `/${key}`,
      value,
    }));
    // The kubeconfig names the address that nodes use, which the worker cannot reach.
    id = await addPlane(stack, 'harbour', {
      kubeconfig: tenant.kubeconfig.replace(`127.0.0.1:${tenant.port}`, ENDPOINT),
      annotations: { ...OWNED, 'slipway.dev/dial-address': `127.0.0.1:${tenant.port}` },
      address: ENDPOINT,
      version: tenant.version,
      spec: { addons: BOTH_ADDONS, kubernetes: { kubelet: { configurationJSONPatches } } },
    });
  });
  afterAll(async () => {
    await Promise.all([stack?.stop(), guest?.stop(), tenant?.stop()]);
    await network?.stop();
  });

  test('join-token refuses before the first pass, and leaves no token behind', async () => {
    const { code, stdout, stderr } = await stack.cli(['join-token', id]);

    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(stderr).toContain('it has no ConfigMap kube-public/cluster-info');
    expect(await tenant.kube.list(secrets)).toEqual([]);
  });

  test('the command that join-token prints registers a Node with a real kubelet', async () => {
    await stack.startWorker('tenant');
    for (const path of [whichProgram('containerd')!, await findProgram('kubelet'), await findProgram('kubeadm')]) {
      const target = join(guest.root, 'usr/local/bin', path.split('/').at(-1)!);
      await copyFile(path, target);
      await chmod(target, 0o755);
    }
    await guest.sh(
      `printf %s "$1" > /etc/systemd/system/kubelet.service
      systemctl daemon-reload
      systemd-run -q --unit containerd -p Delegate=yes -p Type=notify containerd`,
      KUBELET_UNIT,
    );
    await stack.untilState(id, 'Ready');
    expect(await tenant.kube.list(secrets)).toEqual([]);

    const { stdout: command } = await stack.cli(['join-token', id], { env: { TEMPORAL_ADDRESS: undefined } });
    const [, token] = /--token (\w{6}\.\w{16}) /.exec(command)!;
    expect(command).toBe(
      `kubeadm join ${ENDPOINT} --token ${token} --discovery-token-ca-cert-hash ${tenant.caCertHash}\n`,
    );
    // A test host shares this machine's kernel and swap, which the preflight checks would judge.
    await guest.sh(`timeout 150 ${command.trim()} --node-name deckhand --ignore-preflight-errors all`);

    // kubeadm ends once the kubelet has its certificate, which is a moment before the Node is registered.
    await expect.poll(() => tenant.kube.list(nodes)).toHaveLength(1);
    const [node]: any[] = await tenant.kube.list(nodes);
    expect(node.metadata.name).toBe('deckhand');
    expect(node.status.nodeInfo.containerRuntimeVersion).toMatch(/^containerd:/);
    expect(await guest.sh('cat /var/lib/kubelet/config.yaml')).toMatch(/clusterDNS:\n- 10\.96\.0\.10\n/);
    expect(await stack.everythingRecorded()).not.toContain(token!.split('.')[1]);
  });

  test('a token lives as long as --ttl says, and its signature outlives a repair of cluster-info', async () => {
    const started = Date.now();
    const { token, expiresAt } = JSON.parse((await stack.cli(['join-token', id, '--ttl', '15m', '--json'])).stdout);
    const tokenId = token.split('.')[0];
    expect(String(secretValue(await tenant.kube.get(secrets, tokenRef(tokenId)), 'expiration'))).toBe(expiresAt);
    expect(Date.parse(expiresAt) - 900_000).toSatisfy((at: number) => at >= started - 1000 && at <= Date.now());

    const before = (await tenant.kube.get(configMaps, clusterInfo))!.data!;
    await tenant.kube.patch(configMaps, clusterInfo, {
      data: { kubeconfig: before.kubeconfig!.replace(':6443', ':1') },
    });
    await (await stack.slipway.sync(id)).result();

    expect(before).toHaveProperty([`jws-kubeconfig-${tokenId}`]);
    await expect.poll(async () => (await tenant.kube.get(configMaps, clusterInfo))!.data).toEqual(before);
  });

  test.for([
    [['catalog/community'], 2, 'has no control plane to join'],
    [['tenant/default/nobody'], 2, 'tenant/default/nobody does not exist'],
    [['tenant/default/harbour', '--ttl', '48h'], 2, 'from 1m to 24h'],
  ] as const)('join-token %j says what is wrong', async ([args, code, message]) => {
    expect(await stack.cli(['join-token', ...args])).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });
});
