/** A real kubelet and containerd on a test host, with the controllers that run Jobs, and an image that stands in for opm's. */
import { once } from 'node:events';
import { chmod, copyFile, cp, mkdir, readFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { buffer } from 'node:stream/consumers';
import { expect } from 'vitest';
import { findProgram, pushImage, startRegistry } from '../../sandbox/index.js';
import { freePort } from '../../sandbox/ports.js';
import { supervise } from '../../sandbox/process.js';
import { digestOf } from '../../sandbox/push.js';
import { startGuest } from '../support/hosts/guest.js';
import { GATEWAY_ADDRESS, startNetwork } from '../support/hosts/network.js';
import { whichProgram } from '../support/hosts/root.js';
import { eventually, type Stack } from '../support/stack.js';

export const CLUSTER_FLAGS = { 'kubelet-preferred-address-types': 'Hostname' };
export const STAND_IN_IMAGE = `${GATEWAY_ADDRESS}:5000/opm-stand-in:1`;

// No package provides opm. This stand-in has the test render the image, and like a failing opm it prints the reason.
const STAND_IN = `#!/bin/sh
set -eo pipefail
[ "$1" = render ] && [ -s "$HOME/.config/containers/policy.json" ]
url="http://${GATEWAY_ADDRESS}:8000/\${2##*@}"
wget -qO- --header "X-Config: $(sha256sum < "$DOCKER_CONFIG/config.json")" "$url/output" | tee /tmp/output
cat /tmp/output >&2
error=$(wget -qO- "$url/error")
[ -z "$error" ] || { echo; seq 100; echo "$error"; exit 1; } >&2
`;

const CONTAINERD = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${STAND_IN_IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."${GATEWAY_ADDRESS}:5000"]
endpoint = ["http://${GATEWAY_ADDRESS}:5000"]
`;

async function pushStandIn(host: string) {
  const archive = pack();
  archive.entry({ name: 'bin', type: 'directory', mode: 0o755 });
  archive.entry({ name: 'bin/busybox', mode: 0o755 }, await readFile(whichProgram('busybox')!));
  archive.entry({ name: 'bin/opm', mode: 0o755 }, STAND_IN);
  for (const name of 'sh mkdir gzip sha256sum wc tail head sleep wget tee cat seq'.split(' ')) {
    archive.entry({ name: `bin/${name}`, type: 'symlink', linkname: 'busybox' });
  }
  archive.finalize();
  const tar = await buffer(archive);
  const config = {
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    os: 'linux',
    config: { User: '1001', Env: ['PATH=/bin'], Entrypoint: ['/bin/sleep', '2147483647'] },
    rootfs: { type: 'layers', diff_ids: [digestOf(tar)] },
  };
  await pushImage({
    host,
    repository: 'opm-stand-in',
    tag: '1',
    config,
    layers: [{ mediaType: 'application/vnd.oci.image.layer.v1.tar+gzip', data: gzipSync(tar) }],
  });
}

/** `renderPort` is the loopback port of the test's server behind the stand-in. */
export async function startJobNode(stack: Stack, renderPort: number) {
  const network = await startNetwork();
  const [guest, registry, port] = await Promise.all([
    startGuest(network),
    startRegistry({ dir: join(stack.dir, 'images') }),
    freePort(),
  ]);
  await pushStandIn(registry.host);
  await network.expose(5000, Number(registry.host.split(':')[1]));
  await network.expose(6443, Number(new URL(stack.cluster.url).port));
  await network.expose(8000, renderPort);

  // The API server dials the node by its name, localhost, and this relay leads into the host.
  const relay = createServer((near) => {
    const far = connect(join(guest.root, 'var/tmp/kubelet.sock'));
    near
      .on('error', () => far.destroy())
      .pipe(far.on('error', () => near.destroy()))
      .pipe(near);
  });
  await once(relay.listen(port, '127.0.0.1'), 'listening');

  const files = {
    'etc/containerd/config.toml': CONTAINERD,
    'etc/cni/net.d/pods.conflist': JSON.stringify({
      cniVersion: '0.4.0',
      name: 'pods',
      plugins: [
        { type: 'bridge', isDefaultGateway: true, ipMasq: true, ipam: { type: 'host-local', subnet: '10.244.0.0/24' } },
      ],
    }),
    'etc/kubeconfig': JSON.stringify({
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [
        { name: 'test', cluster: { server: `https://${GATEWAY_ADDRESS}:6443`, 'insecure-skip-tls-verify': true } },
      ],
      users: [{ name: 'test', user: { token: stack.cluster.token } }],
    }),
    'etc/kubelet.json': JSON.stringify({
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      address: '127.0.0.1',
      port,
      authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
      authorization: { mode: 'AlwaysAllow' },
      featureGates: { KubeletInUserNamespace: true },
      cgroupsPerQOS: false,
      enforceNodeAllocatable: ['none'],
      failSwapOn: false,
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'nodefs.available': '1Mi', 'imagefs.available': '1Mi' },
      containerLogMonitorInterval: '3s',
    }),
  };
  await guest.sh(
    'mkdir -p /etc/containerd /etc/cni/net.d; cd /; while [ $# -gt 0 ]; do printf %s "$2" > "$1"; shift 2; done',
    ...Object.entries(files).flat(),
  );
  await mkdir(join(guest.root, 'opt/cni'), { recursive: true });
  await cp('/usr/lib/cni', join(guest.root, 'opt/cni/bin'), { recursive: true });
  for (const [name, path] of [
    ...['containerd', 'containerd-shim-runc-v2', 'runc'].map((each) => [each, whichProgram(each)!]),
    ['kubelet', await findProgram('kubelet')],
  ]) {
    await copyFile(path!, join(guest.root, 'usr/local/bin', name!));
    await chmod(join(guest.root, 'usr/local/bin', name!), 0o755);
  }
  await guest.sh(`sysctl -qw net.ipv4.ip_forward=1
    mount --make-rshared /
    systemd-run -q --unit containerd -p Delegate=yes -p Type=notify containerd
    systemd-run -q --unit kubelet -p Restart=always kubelet --config /etc/kubelet.json --kubeconfig /etc/kubeconfig --hostname-override localhost
    systemd-run -q socat UNIX-LISTEN:/var/tmp/kubelet.sock,fork TCP:127.0.0.1:${port}`);

  const shared = ['--kubeconfig', stack.cluster.kubeconfig, '--secure-port=0', '--leader-elect=false'];
  const controllers = [
    supervise({
      program: await findProgram('kube-controller-manager'),
      args: [
        ...shared,
        '--controllers=job,garbagecollector,nodelifecycle',
        `--flex-volume-plugin-dir=${stack.dir}/flex`,
      ],
      logFile: join(stack.dir, 'controller-manager.log'),
    }),
    supervise({
      program: await findProgram('kube-scheduler'),
      args: shared,
      logFile: join(stack.dir, 'scheduler.log'),
    }),
  ];
  const stop = async () => {
    relay.close();
    await Promise.all([...controllers.map((each) => each.kill()), registry.stop(), guest.stop()]);
    await network.stop();
  };
  const ready = async () => {
    const node: any = await stack.kube.get(
      { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false },
      { name: 'localhost' },
    );
    expect(node?.status.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));
  };
  await eventually(ready).catch(async (error) => {
    const log = await guest.sh('journalctl -n 40 -u kubelet -u containerd');
    await stop();
    throw new Error(`${error.message}\n${log}`);
  });
  return { guest, stop };
}
