import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kkInstances } from '../../api/node/objects.js';
import { recordHistory } from '../support/histories.js';
import { whyNoHosts, type Guest } from '../support/hosts/index.js';
import { idOf, ref, snapshot, startWorld, type World } from './fixtures.js';

const skip = whyNoHosts();

describe.skipIf(skip)(`a KKInstance and a real host${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 400_000 }, () => {
  let world: World;
  let guest: Guest;
  let blank: string;
  const marker = `bootstrap-secret-${randomBytes(6).toString('hex')}`;
  const registryPassword = `p"w\\ ${randomBytes(6).toString('hex')}`;
  const binary = Buffer.concat([Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)), randomBytes(5000)]);
  const awkward = `it's "quoted" $(touch /root/expanded) \`id\` $HOME \\n\r\nEOF\n${marker} é`;
  const settings = () => guest.sh('hostname; cd /etc; find . ! -type d | sort; cat hosts fstab hostname; iptables -S');

  beforeAll(async () => {
    world = await startWorld();
    [guest] = await Promise.all([world.lab.addHost(), world.stack.startWorker('node', { viaProxy: true })]);
    await guest.sh(`
      printf '# caf\\351\\n/swapfile none swap noauto 0 0\\n' >/etc/fstab
      echo KUBELET_EXTRA_ARGS=--max-pods=42 >/etc/default/kubelet
      mkdir -p /etc/cni/net.d /var/lib/rook; echo mine >/etc/cni/net.d/README; echo data >/var/lib/rook/data
      echo first >/root/appended
      iptables -A INPUT -p tcp --dport 9 -j DROP`);
    blank = await settings();
  }, 900_000);
  afterAll(() => world?.stop());

  test('a blank host becomes a Ready Node, as root by key', async () => {
    const files = [
      { path: "/srv/it's $(touch expanded); a file", content: awkward, owner: 'admin:admin', permissions: '0600' },
      { path: '/srv/binary', encoding: 'gzip+base64', content: gzipSync(binary).toString('base64') },
      { path: '/root/appended', content: 'second\n', append: true },
    ];
    const pre = ['export GREETING=hello; cd /srv', ['touch', 'two words', '$(not run)'], `echo ${marker}; (exit 7)`];
    const auth = {
      username: 'me',
      password: registryPassword,
      certsPath: '',
      insecureSkipVerify: false,
      plainHTTP: false,
    };
    const registry = {
      privateRegistry: 'reg.example.com:5000',
      namespaceOverride: 'k8s',
      insecureRegistries: ['reg:5000'],
      auth,
    };
    const bootstrap = world.bootstrap({ files, pre, post: ['echo "$GREETING $PWD" >/root/post'] });
    await world.create('one', guest, { bootstrap, kkCluster: { registry } });
    await world.ready('one');
    await recordHistory(world.stack.client, 'node-provisioned', idOf('one'));

    const { metadata, spec, status } = (await world.get('one'))!;
    expect(await world.nodeIsReady('one')).toBe(true);
    expect(status).toMatchObject({
      instanceState: 'running',
      nodeRef: { name: 'one' },
      nodeInfo: { operatingSystem: 'linux' },
    });
    expect(status!.conditions!.map(({ type, status }) => `${type} ${status}`)).toEqual([
      'Ready True',
      'BootstrapCommandsSucceeded False',
      'InstanceBinariesReady True',
      'InstanceBootstrapped True',
      'InstanceCRIReady True',
      'InstanceProvisioned True',
      'InstanceRepositoryReady True',
      'NodeHealthy True',
    ]);
    expect(metadata.finalizers).toEqual(['kkinstance.infrastructure.cluster.x-k8s.io']);
    expect(metadata.labels!['kkcluster.infrastructure.cluster.x-k8s.io/cluster-name']).toBe('one');
    expect(metadata.annotations!['slipway.dev/host-key']).toBe(guest.hostKeys[0]);
    expect([metadata.generation, spec!.auth]).toEqual([1, { port: guest.port }]);
  });

  test('files arrive byte for byte, and commands share one shell', async () => {
    expect(await readFile(join(guest.root, "srv/it's $(touch expanded); a file"), 'utf8')).toBe(awkward);
    expect(await readFile(join(guest.root, 'srv/binary'))).toEqual(binary);
    expect(await guest.sh('stat -c "%U %a" /srv/it*; cat /root/appended /root/post')).toBe(
      'admin 600\nfirst\nsecond\nhello /srv',
    );
    expect(await guest.sh('ls /srv')).toBe("$(not run)\nbinary\nit's $(touch expanded); a file\ntwo words");
    expect(await guest.sh('find / -xdev -name expanded')).toBe('');
  });

  test('a failing command shows with its place and its log', async () => {
    expect(await world.condition('one', 'BootstrapCommandsSucceeded')).toMatchObject({
      severity: 'Warning',
      message: expect.stringContaining('runcmd[2] exited with code 7 (see /var/lib/slipway/jobs/join-1/log)'),
    });
  });

  test('the host has its name, its peers, no swap, and settings that its programs read as meant', async () => {
    expect(await guest.sh('hostname; getent hosts peer.one; tail -1 /etc/fstab')).toMatch(
      /^one\n192\.0\.2\.7 .*\n#slipway# \/swapfile/,
    );
    expect(await guest.sh('tr "\\0" " " </proc/$(pgrep -x kubelet)/cmdline')).toContain(
      `--node-ip=${guest.internalAddress} --max-pods=42`,
    );
    const config = await guest.sh('containerd config dump');
    expect(config).toContain('registry.mirrors."reg:5000"]');
    expect(config).toContain('registry.configs."reg.example.com:5000".auth]');
    expect(config).toContain(`password = ${JSON.stringify(registryPassword)}`);
    expect(config).toContain('sandbox_image = "reg.example.com:5000/k8s/pause:3.');
  });

  test('another pass writes nothing, and neither does one that has lost the status', async () => {
    const [before, writes] = [await snapshot(guest), world.stack.writes().length];
    expect(await world.stack.cli(['sync', idOf('one')])).toMatchObject({ code: 0 });
    expect(world.stack.writes().slice(writes)).toEqual([]);
    expect((await world.stack.client.schedule.getHandle(idOf('one')).describe()).spec.intervals![0]!.every).toBe(
      600_000,
    );

    await world.stack.kube.patch(kkInstances, ref('one'), { status: { conditions: null } }, { subresource: 'status' });
    expect(await world.stack.cli(['sync', idOf('one')])).toMatchObject({ code: 0 });
    expect(await world.condition('one', 'InstanceProvisioned')).toMatchObject({ status: 'True' });
    expect(await snapshot(guest)).toBe(before);
    expect(await guest.sh('cat /root/joins')).toBe('join');
  });

  test('a second instance cannot take the host, and its deletion leaves the host alone', async () => {
    await world.create('rival', guest);
    await world.shown('rival', 'InstanceBootstrapped', /belongs to KKInstance default\/one .*name or address/);
    await world.remove('rival');
    expect(await guest.sh('systemctl is-active kubelet')).toBe('active');
  });

  test("deletion undoes our work and Kubernetes', and keeps what was the host's", async () => {
    await guest.sh(`
      iptables -N KUBE-TEST; iptables -A INPUT -j KUBE-TEST; ip link add cni0 type bridge
      mkdir -p /var/lib/kubelet/pods/x/volume; mount --bind /var/lib/rook /var/lib/kubelet/pods/x/volume`);
    await world.remove('one');
    await recordHistory(world.stack.client, 'node-cleaned', idOf('one'));

    expect(await settings()).toBe(blank);
    expect(
      await guest.sh('ls -d /var/lib/slipway /var/lib/kubelet /sys/class/net/cni0 /run/kubeadm 2>/dev/null || true'),
    ).toBe('');
    expect(await guest.sh('pgrep -c -x "kubelet|containerd" || true; cat /var/lib/rook/data')).toBe('0\ndata');
  });

  test('the host is provisioned again, as a sudo user by password, in spite of its old Node and a fault', async () => {
    const oldNode = (await world.node('one'))!.metadata.uid;
    const ssh = { password: `${world.lab.credentials.password}\n`, knownHosts: guest.knownHosts() };
    const fault = world.stack.proxy.failOnce({ method: 'GET', path: /secrets\/one-kubeconfig$/, status: 503 });
    await world.create('one', guest, { user: 'admin', ssh });
    await world.ready('one');

    expect(fault.fired).toBe(true);
    expect(await world.nodeIsReady('one')).toBe(true);
    expect((await world.node('one'))!.metadata.uid).not.toBe(oldNode);
    expect(await guest.sh('journalctl -t sudo | grep -c COMMAND')).not.toBe('0');
    expect(await guest.sh('journalctl')).not.toContain(world.lab.credentials.password.slice(-18));
    expect(world.lab.downloads.requests).toEqual([...new Set(world.lab.downloads.requests)]);
  });

  test('no secret is in a history, a log or an object', async () => {
    const { password, privateKey } = world.lab.credentials;
    const recorded =
      (await world.stack.everythingRecorded()) + JSON.stringify(await world.stack.kube.list(kkInstances));
    expect(recorded).toContain('runcmd[2] exited');
    for (const text of [
      password.slice(-18),
      privateKey.split('\n')[3]!,
      world.token.slice(7),
      marker,
      registryPassword.slice(-12),
    ]) {
      expect(recorded).not.toContain(text);
    }
  });
});
