import { chmod, mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { labFor, VIRTUAL_IP, type UpLab } from '../test/control-plane/lab.js';
import { BRIDGE_NETWORK } from '../test/support/hosts/index.js';
import { run } from '../test/support/hosts/root.js';
import { figure, interleaved, timed } from './rounds.js';

const names = ['cp-1', 'cp-2', 'cp-3', 'worker-1'];
const SETTINGS =
  'etc/containerd etc/keepalived etc/systemd/system/containerd.service etc/systemd/system/kubelet.service*';

/** The script gets the downloads, settings and kubeadm configuration with which slipway has just built the cluster. */
async function keepInputs({ dir, key, guests, downloads }: UpLab) {
  const folder = join(dir, 'plain');
  await mkdir(folder);
  await chmod(key, 0o600);
  for (const path of new Set(downloads.requests.filter((each) => !each.includes('sha256'))))
    await run('curl', ['-fsS', '--noproxy', '*', '--output-dir', folder, '-O', downloads.url + path]);
  // Each host's settings hold its own name and address. A worker has none of keepalived.
  for (const name of names) {
    const settings = await guests[name]!.sh(`cd /; tar c --ignore-failed-read ${SETTINGS} | base64`);
    await writeFile(join(folder, `${name}.tar`), settings, 'base64');
  }
  const first = guests['cp-1']!;
  const stored = `kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system get configmap "$1" -o "jsonpath={.data.$2}"`;
  const cluster = await first.sh(stored, 'kubeadm-config', 'ClusterConfiguration');
  const kubelet = await first.sh(stored, 'kubelet-config', 'kubelet');
  await writeFile(join(folder, 'kubeadm.yaml'), `${cluster}\n---\n${kubelet}\n`);
  await writeFile(join(folder, '10-test.conflist'), BRIDGE_NETWORK);
}

test('`slipway up` takes no longer than a plain script with the same uploads and kubeadm commands', async (context) => {
  const lab = await labFor(context, names);
  const guests = names.map((name) => lab.guests[name]!);
  const blank = () => Promise.all(guests.map((guest) => guest.reinstall()));

  const ms = await interleaved('From four blank hosts to Ready Nodes, in ms', {
    async slipway(round) {
      if (round > 0) await blank();
      for (const folder of [lab.state, join(lab.dir, 'cache')]) await rm(folder, { recursive: true, force: true });
      const took = await timed(() => lab.up());
      if (round === 0) await keepInputs(lab);
      return took;
    },
    async script() {
      await blank();
      const hosts = guests.map((guest, index) =>
        [names[index], guest.address, guest.port, guest.internalAddress].join(),
      );
      const args = [
        join(import.meta.dirname, 'plain-cluster.sh'),
        join(lab.dir, 'plain'),
        lab.key,
        VIRTUAL_IP,
        ...hosts,
      ];
      return timed(() => run('bash', args));
    },
  });
  figure("slipway's time over the script's", ms.slipway / ms.script, { goal: 1, guard: 1.7 });
});
