/** Both major versions of containerd, under a kubelet that runs a static pod and needs no cluster. */
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { clean } from '../../activities/host/clean.js';
import { parseHostSpec } from '../../activities/host/description.js';
import { Downloader } from '../../activities/host/downloader.js';
import { installBinaries, installRuntime } from '../../activities/host/install.js';
import { changedByHand } from '../../activities/host/inventory.js';
import { CONTAINERD_SOCKET } from '../../activities/host/plan/containerd.js';
import type { Installation } from '../../activities/host/programs.js';
import { claim, markFinished, readFacts } from '../../activities/host/record.js';
import { planSettings, restartIfDue, writeSettings } from '../../activities/host/settings.js';
import { carryOut, stage } from '../../activities/host/upgrade.js';
import { ContentCache } from '../../clients/cache.js';
import { createDispatcher } from '../../clients/http.js';
import { withSession } from '../../clients/ssh/session.js';
import { toYaml } from '../../clients/yaml.js';
import { startDownloadServer, type DownloadServer } from '../support/hosts/downloads.js';
import { startGuest, type Guest } from '../support/hosts/guest.js';
import { GUEST_KUBELET } from '../support/hosts/index.js';
import { GATEWAY_ADDRESS, startNetwork, type TestNetwork } from '../support/hosts/network.js';
import { hostsCache, run, scriptPath, whyNoHosts } from '../support/hosts/root.js';
import { MIRROR, PRIVATE_REGISTRY, PROXY, startPrivateRegistry } from './services.js';

const skip = whyNoHosts();
const { signal } = new AbortController();

/** containerd 2 cannot be told to leave cgroups alone, and a test host has no controller to give limits to. */
const RUNC_WITHOUT_LIMITS = `#!/bin/sh
for arg; do
  [ "$last" != --bundle ] || sed -i -E 's/"(cpu|memory|unified)":\\{[^}]*\\}/"\\1":{}/g' "$arg/config.json"
  last=$arg
done
exec /usr/bin/runc "$@"
`;

describe.skipIf(skip)(`containerd${skip ? ` (skipped: ${skip})` : ''}`, () => {
  let dir: string;
  let network: TestNetwork;
  let guest: Guest;
  let downloads: DownloadServer;
  let registry: Awaited<ReturnType<typeof startPrivateRegistry>>;
  const dispatcher = createDispatcher({});

  /** The pod's own image comes through the proxy, and its pause image from the mirror. */
  function on<T>(pod: string, more: object, work: (installation: Installation) => Promise<T>) {
    const command = ['/busybox', 'sh', '-c', `echo ${pod} runs; exec /busybox sleep 86400`];
    const containers = [{ name: 'main', image: `${PRIVATE_REGISTRY}/team/app:1`, imagePullPolicy: 'Always', command }];
    const kubelet = {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      ...GUEST_KUBELET,
      staticPodPath: '/etc/kubernetes/manifests',
      authentication: { webhook: { enabled: false } },
      authorization: { mode: 'AlwaysAllow' },
    };
    const files = Object.entries({
      '/etc/default/kubelet': 'KUBELET_KUBECONFIG_ARGS=\n',
      '/var/lib/kubelet/config.yaml': toYaml(kubelet),
      [`/etc/kubernetes/manifests/${pod}.yaml`]: toYaml({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: pod },
        spec: { hostNetwork: true, containers },
      }),
    }).map(([path, content]) => ({ path, content, mode: '0644' }));
    const given = {
      name: 'one',
      address: guest.internalAddress,
      kubernetesVersion: 'v1.34.3',
      clusterName: 'c',
      component: { host: downloads.url },
      sandboxImage: 'docker.io/team/app:1',
      kubeletArgs: { 'max-pods': '5' },
      proxy: { https: PROXY, secret: 'proxy' },
      registries: [
        { host: 'docker.io', mirrors: [MIRROR], secret: 'registry' },
        { host: PRIVATE_REGISTRY, secret: 'registry' },
      ],
    };
    const cluster = { endpoint: { host: GATEWAY_ADDRESS, port: 6443 }, ranges: [], domain: 'cluster.local' };
    const downloader = new Downloader(new ContentCache({ dir: join(dir, 'cache') }), dispatcher);
    const { address: host, port, hostKeys, credentials } = guest;
    return withSession(
      { host, port, hostKeys, user: 'root', privateKey: credentials.privateKey },
      signal,
      async (session) =>
        work({
          session,
          spec: parseHostSpec({ ...given, ...more }, 'The host'),
          facts: await claim(session, { id: 'id', name: 'the test' }, await readFacts(session)),
          deliver: (download, to) => downloader.deliver(session, download, to, signal),
          supplies: async () => ({ files, secrets: registry.supplies, network: cluster }),
        }),
    );
  }
  const logOf = (pod: string) =>
    guest.sh('cat /var/log/pods/*_$1-*/main/*.log 2>/dev/null || journalctl -n 5 -o cat -u kubelet -u containerd', pod);

  beforeAll(async () => {
    [dir, network] = await Promise.all([mkdtemp(join(tmpdir(), 'slipway-runtimes-')), startNetwork()]);
    [guest, downloads, registry] = await Promise.all([
      startGuest(network),
      startDownloadServer(),
      startPrivateRegistry({ dir, network }),
    ]);
  }, 900_000);
  afterAll(async () => {
    await Promise.all([guest?.stop(), downloads?.stop(), registry?.stop(), dispatcher.destroy()]);
    await Promise.all([network?.stop(), rm(dir, { recursive: true })]);
  });

  test('1 runs a pod from registries that need a login, a private CA and a proxy', async () => {
    await on('first', {}, async (installation) => {
      const { session, spec } = installation;
      await writeSettings(installation, await planSettings(installation));
      await restartIfDue(session, ['containerd', 'kubelet']);
      await installBinaries(installation);
      await installRuntime(installation);
      await markFinished(session, 'runtime', spec);
      expect(await changedByHand(session)).toEqual([]);
    });
    await guest.sh('systemctl start kubelet');

    await expect.poll(() => logOf('first')).toContain('first runs');
    expect(new Set(registry.proxied)).toEqual(new Set([`${PRIVATE_REGISTRY}:443`]));
    expect(await on('first', {}, (each) => stage(each, { kubernetes: false, settings: true }))).toBe(false);
  });

  test('2 takes its place when that version is named, and does the same', async () => {
    const archive = join(hostsCache, 'containerd-2.tgz');
    await run('bash', [scriptPath('fetch-containerd.sh'), archive]);
    await writeFile(join(dir, 'runc'), RUNC_WITHOUT_LIMITS);
    await guest.sh('cp /usr/local/sbin/runc /usr/bin/runc');
    downloads.serve(/^containerd-2\./, archive);
    downloads.serve(/^wrapper$/, join(dir, 'runc'));
    const runc = {
      id: 'runc',
      arch: 'amd64',
      version: 'v1.1.0',
      path: '/wrapper',
      checksum: { path: '/wrapper.sha256' },
    };
    const more = { containerManager: { version: '2.1.9' }, component: { host: downloads.url, overrides: [runc] } };
    const change = { kubernetes: false, settings: true };

    expect(await on('second', more, (each) => stage(each, change))).toBe(true);
    await on('second', more, (each) => carryOut(each, change));

    expect(await guest.sh('head -1 /etc/containerd/config.toml; ctr version')).toMatch(
      /^version = 3[^]*Server:\s+Version: +v?2\./,
    );
    expect(await guest.sh('journalctl -u containerd')).not.toMatch(/unknown key/i);
    await expect.poll(() => logOf('second')).toContain('second runs');
    expect(await on('second', more, (each) => stage(each, change))).toBe(false);
  });

  test('a program that was changed by hand is found, and cleaning takes the settings back', async () => {
    await guest.sh('echo >>/usr/local/bin/crictl');
    expect(await on('', {}, ({ session }) => changedByHand(session))).toEqual(['/usr/local/bin/crictl']);

    await on('', {}, ({ session }) => clean(session, { criSocket: CONTAINERD_SOCKET, adopted: false }));
    const left = 'ls -d /etc/containerd /etc/slipway /etc/systemd/system/kubelet* /etc/systemd/system/containerd*';
    expect(await guest.sh(`${left} 2>/dev/null || true`)).toBe('');
  });
});
