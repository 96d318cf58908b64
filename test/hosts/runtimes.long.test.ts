import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { pods } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { podOn, startSiteLab } from '../site/lab.js';
import { fileOf, ref, siteIn } from '../site/sites.js';
import { BRIDGE_NETWORK, whyNoHosts } from '../support/hosts/index.js';
import { hostsCache, run, scriptPath } from '../support/hosts/root.js';
import { MIRROR, startPrivateRegistry } from './services.js';

/** containerd 2 cannot be told to leave cgroups alone, and a test host has no CPU controller to give a weight to. */
const RUNC_WITHOUT_WEIGHTS = `#!/bin/sh
for arg; do
  [ "$last" != --bundle ] || sed -i -E 's/"cpu":\\{[^}]*\\}/"cpu":{}/; s/"memory":\\{[^}]*\\}/"memory":{}/; s/"unified":\\{[^}]*\\}/"unified":{}/' "$arg/config.json"
  last=$arg
done
exec /usr/bin/runc "$@"
`;

test(
  'a machine goes from containerd 1 to 2 by an edit of its version, and runs a pod from a private mirror on both',
  { timeout: 900_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    const world = await startSiteLab(1);
    onTestFinished(() => world.stop(), 120_000);
    const { stack, cluster, lab } = world;
    const [guest, site, archive] = [world.guests[0]!, siteIn(stack, 'edge'), join(hostsCache, 'containerd-2.tgz')];
    const [registry] = await Promise.all([
      startPrivateRegistry(lab),
      run('bash', [scriptPath('fetch-containerd.sh'), archive]),
      writeFile(join(lab.dir, 'runc'), RUNC_WITHOUT_WEIGHTS),
      stack.startWorker('site'),
    ]);
    onTestFinished(() => registry.stop());
    lab.downloads.serve(/^containerd-2\.1\./, archive);
    await stack.apply(fileOf(...registry.secrets));

    async function succeeds(args: string[], input?: string) {
      const { code, stdout, stderr } = await stack.cli([...args, '--timeout', '3m'], { input });
      expect(code, stdout + stderr).toBe(0);
    }
    function apply(more: object) {
      const files = [{ path: '/etc/cni/net.d/10-test.conflist', content: BRIDGE_NETWORK }];
      const registries = [{ host: 'docker.io', mirrors: [MIRROR], secret: 'registry' }];
      const hosts = { ...world.spec.hosts, files, registries, ...more };
      return succeeds(['apply', '-f', '-'], world.file('edge', { hosts, manifests: [], catalogs: [] }));
    }
    async function runsPodOn(version: RegExp, name: string) {
      await expect
        .poll(async () => (await cluster.get(nodes, { name: 'worker-1' }))!.status!.nodeInfo!.containerRuntimeVersion)
        .toMatch(version);
      await cluster.create(pods, podOn('worker-1', { name }, { image: 'team/app:1', imagePullPolicy: 'Always' }));
      await expect
        .poll(async () => (await cluster.get(pods, ref(name)))!.status!.phase)
        .toBe('Running')
        .catch(async () => expect.fail(await guest.sh('journalctl -n 15 -u containerd -o cat')));
    }

    await apply({});
    await runsPodOn(/^containerd:\/\/1\./, 'on-1');

    await guest.sh('cp /usr/local/sbin/runc /usr/bin/runc');
    const overrides = [
      {
        id: 'runc',
        arch: 'amd64',
        version: 'v1.1.0',
        path: '/runc-without-weights',
        checksum: { path: '/runc-without-weights.sha256' },
      },
    ];
    lab.downloads.serve(/^runc-without-weights$/, join(lab.dir, 'runc'));
    await apply({ containerManager: { version: '2.1.9' }, component: { ...world.spec.hosts.component, overrides } });
    await succeeds(['upgrade', site.id]);

    expect(await cluster.get(pods, ref('on-1'))).toBeUndefined();
    expect(await guest.sh('head -1 /etc/containerd/config.toml')).toBe('version = 3');
    expect(await guest.sh('journalctl -u containerd')).not.toMatch(/unknown key/i);
    await runsPodOn(/^containerd:\/\/2\./, 'on-2');
  },
);
