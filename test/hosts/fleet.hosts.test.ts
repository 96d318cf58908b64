import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMaps, pods, secrets, type Kind } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { siteMachines } from '../../api/site/machine.js';
import { snapshot } from '../node/fixtures.js';
import { podOn, startSiteLab, type SiteLab } from '../site/lab.js';
import { fileOf, ref, siteIn } from '../site/sites.js';
import { underFire } from '../site/story.js';
import { BRIDGE_NETWORK, whyNoHosts, type Guest } from '../support/hosts/index.js';
import { loginsTo, makeBastion, MIRROR, PRIVATE_REGISTRY, PROXY, startPrivateRegistry } from './services.js';

const skip = whyNoHosts();
const events: Kind = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };
const HOOKS = ['beforeJoin', 'afterJoin', 'beforeUpgrade', 'afterUpgrade', 'beforeClean'];
const GPU_TAINT = { key: 'gpu', effect: 'NoSchedule' };
const URL_PASSWORD = 'in-a-mirror-url';

describe.skipIf(skip)(`two pools behind a bastion${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 500_000 }, () => {
  let world: SiteLab;
  let site: ReturnType<typeof siteIn>;
  let bastion: Awaited<ReturnType<typeof makeBastion>>;
  let registry: Awaited<ReturnType<typeof startPrivateRegistry>>;
  let [web, gpu] = [] as unknown as [Guest, Guest];
  /** The tests edit it as a person edits the file. */
  let spec: any;

  const motd = (text: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: ref('motd'), data: { text } });
  const node = async (name: string) => (await world.cluster.get(nodes, { name }))!;
  const phaseOf = async (pod: string) => (await world.cluster.get(pods, ref(pod)))?.status?.phase;
  const behind = async () => Object.values(await site.rows()).map((row) => row.behind);
  const hooksOn = async (guest: Guest) => (await guest.sh('cat /root/hooks; : >/root/hooks')).split('\n');
  const pidsOn = (guest: Guest) => guest.sh('systemctl show -p MainPID --value kubelet containerd');
  async function succeeds(args: string[], input?: string) {
    const { code, stdout, stderr } = await world.stack.cli(args, { input });
    expect(code, stdout + stderr).toBe(0);
  }
  const apply = () => succeeds(['apply', '-f', '-'], world.file('edge', spec));
  async function survives(args: string[], hooks: string[], input?: string) {
    const stages = hooks.map((name) => `Run the hook ${name}`);
    const { code, stdout, stderr, kills } = await underFire(world.stack, args, { stages, input });
    expect(code, stdout + stderr).toBe(0);
    expect(kills).toBeGreaterThanOrEqual(1);
  }

  beforeAll(async () => {
    world = await startSiteLab(2);
    site = siteIn(world.stack, 'edge');
    [web, gpu] = world.guests as [Guest, Guest];
    [bastion, registry] = await Promise.all([
      makeBastion(world.lab, { 'web.invalid': web.internalAddress, 'gpu.invalid': gpu.internalAddress }),
      startPrivateRegistry(world.lab),
      world.stack.startWorker('site'),
    ]);
    await world.stack.apply(fileOf(bastion.secret, ...registry.secrets, motd('first')));
    await web.sh('echo own >/etc/motd');
    const machine = (name: string, { internalAddress }: Guest) => ({
      name,
      pool: name,
      ssh: { address: `${name}.invalid` },
      internalAddress,
    });
    spec = {
      ssh: { secret: 'ssh', bastion: bastion.settings },
      hosts: {
        ...world.spec.hosts,
        component: { host: world.lab.downloads.url.replace('//', `//me:${URL_PASSWORD}@`) },
        files: [
          { path: '/etc/cni/net.d/10-test.conflist', content: BRIDGE_NETWORK },
          { path: '/etc/motd', configMap: { name: 'motd', key: 'text' } },
        ],
        // Each lasts until after the kill that its start sets off.
        hooks: Object.fromEntries(HOOKS.map((name) => [name, [`echo ${name} >>/root/hooks; sleep 3`]])),
      },
      pools: {
        web: {
          labels: { 'node-role.kubernetes.io/web': '', tier: 'front' },
          hosts: { registries: [{ host: 'docker.io', mirrors: [MIRROR], secret: 'registry' }] },
        },
        gpu: {
          taints: [GPU_TAINT],
          hosts: {
            kubeletArgs: { 'max-pods': '50' },
            proxy: { http: PROXY, https: PROXY, secret: 'proxy' },
            registries: [{ host: PRIVATE_REGISTRY, secret: 'registry' }],
          },
        },
      },
      machines: [machine('web', web), { ...machine('gpu', gpu), labels: { rack: 'r2' } }],
      manifests: [],
      catalogs: [],
    };
  }, 900_000);
  afterAll(() => Promise.all([registry?.stop(), world?.stop()]), 120_000);

  test('they join while the worker is killed, with each hook run once, and with their labels and taints', async () => {
    await survives(['apply', '-f', '-'], ['beforeJoin', 'afterJoin'], world.file('edge', spec));

    for (const guest of [web, gpu]) expect(await hooksOn(guest)).toEqual(['beforeJoin', 'afterJoin']);
    expect((await node('web')).metadata.labels).toMatchObject(spec.pools.web.labels);
    expect(await node('gpu')).toMatchObject({
      metadata: { labels: { rack: 'r2' } },
      spec: { taints: expect.arrayContaining([GPU_TAINT]) },
      status: { capacity: { pods: '50' } },
    });
    expect(await gpu.sh('cat /var/lib/kubelet/kubeadm-flags.env')).toContain('register-with-taints=gpu:NoSchedule');
    expect(await loginsTo(bastion.guest, 'jump')).toBeLessThan(await loginsTo(web, 'root'));
  });

  test("logs has a host's jobs and journals, without the secrets in them", async () => {
    const password = (await world.stack.kube.get(secrets, ref('proxy')))!.data!.password!;
    await gpu.sh(`echo ${password} | base64 -d >>/var/lib/slipway/jobs/join-1/log`);
    const { code, stdout, stderr } = await site.cli('logs', 'gpu');

    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(
      /Join the cluster: done[^]*job join-1 <==[^]*has joined the cluster[^]*\*\*\*\n[^]*kubelet\[\d+\]/,
    );
    expect(stdout).not.toContain(Buffer.from(password, 'base64').toString());
  });

  test('pods pull with a login and a private CA: through a mirror, and through the proxy, which gets nothing else', async () => {
    await world.cluster.create(pods, podOn('web', { name: 'mirrored' }, { image: 'docker.io/team/app:1' }));
    await world.cluster.create(pods, podOn('gpu', { name: 'private' }, { image: `${PRIVATE_REGISTRY}/team/app:1` }));

    await expect.poll(() => Promise.all(['mirrored', 'private'].map(phaseOf))).toEqual(['Running', 'Running']);
    expect(new Set(registry.proxied)).toEqual(new Set([`${PRIVATE_REGISTRY}:443`]));
  });

  test('a label reaches the Node at once, and a file at the next upgrade, with nothing drained or restarted', async () => {
    const pids = await pidsOn(web);
    await world.cluster.patch(nodes, { name: 'web' }, { metadata: { labels: { theirs: 'kept' } } });
    spec.pools.web.labels = { tier: 'back' };
    await world.stack.apply(motd('second'));
    await apply();

    const { labels } = (await node('web')).metadata;
    expect([labels!.tier, labels!.theirs, labels!['node-role.kubernetes.io/web']]).toEqual(['back', 'kept', undefined]);
    expect([await behind(), await web.sh('cat /etc/motd')]).toEqual([[['hosts'], ['hosts']], 'first']);

    await succeeds(['upgrade', site.id, 'web']);
    expect([await behind(), await web.sh('cat /etc/motd')]).toEqual([[undefined, ['hosts']], 'second']);
    expect([await pidsOn(web), await phaseOf('mirrored')]).toEqual([pids, 'Running']);
    expect(await hooksOn(web)).toEqual(['beforeUpgrade', 'afterUpgrade']);
  });

  test('a check names what was changed by hand, and otherwise changes nothing on a host', async () => {
    await gpu.sh('echo mine >/etc/motd; echo >>/usr/local/bin/crictl');
    const before = await Promise.all([web, gpu].map((guest) => snapshot(guest)));
    await succeeds(['sync', site.id]);

    expect(await behind()).toEqual([undefined, ['hosts', 'changedByHand']]);
    expect((await site.rows()).gpu!.message).toContain('changed by hand: /etc/motd, /usr/local/bin/crictl');
    expect(await Promise.all([web, gpu].map((guest) => snapshot(guest)))).toEqual(before);
  });

  test('a kubelet flag drains its machine, with each hook run once through a kill', async () => {
    const [, containerd] = (await pidsOn(gpu)).split(/\s+/);
    spec.pools.gpu.hosts.kubeletArgs = { 'max-pods': '60' };
    await apply();
    await survives(['upgrade', site.id, '--overwrite'], ['beforeUpgrade', 'afterUpgrade']);

    expect(await hooksOn(gpu)).toEqual(['beforeUpgrade', 'afterUpgrade']);
    expect([await phaseOf('private'), await phaseOf('mirrored')]).toEqual([undefined, 'Running']);
    expect([await behind(), await gpu.sh('cat /etc/motd')]).toEqual([[undefined, undefined], 'second']);
    expect(await pidsOn(gpu)).toContain(containerd);
    await expect.poll(() => node('gpu')).toMatchObject({ status: { capacity: { pods: '60' } } });
    expect((await node('gpu')).spec!.unschedulable).toBeUndefined();
  });

  test('a hook that fails stops a removal, which goes on after an edit and a kill, and takes the files back', async () => {
    const [counted] = spec.hosts.hooks.beforeClean;
    spec.hosts.hooks.beforeClean = ['echo first >>/root/hooks', 'echo "hook-$((6 * 7))"; exit 3', counted];
    spec.machines.shift();
    spec.rollout = { prune: true };
    await world.stack.cli(['apply', '-f', '-', '--no-wait'], { input: world.file('edge', spec) });
    await site.until('Failed');
    const { reason, message, fix } = (await site.rows()).web!;
    expect([reason, message]).toEqual(['HookFailed', 'hooks.beforeClean[1] exited with code 3 on web.invalid:22']);
    expect(await web.sh('systemctl is-active kubelet; cat "$1"', /\/var\S+/.exec(fix!)![0])).toBe('active\nhook-42');

    spec.hosts.hooks.beforeClean.splice(1, 1);
    await survives(['apply', '-f', '-'], ['beforeClean'], world.file('edge', spec));
    expect(await hooksOn(web)).toEqual(['first', 'beforeClean']);
    expect(await web.sh('cat /etc/motd; ls -d /etc/containerd /var/lib/slipway 2>/dev/null || true')).toBe('own');
  });

  test("no password is in a history, a log or an object that slipway writes, and no hook's output", async () => {
    const { kube } = world.stack;
    const written = [
      (await site.get())!.status,
      ...(await Promise.all([kube.list(siteMachines), kube.list(configMaps), kube.list(events)])),
      ...(await Promise.all([world.cluster.list(nodes), world.cluster.list(configMaps)])),
    ];
    const recorded = (await world.stack.everythingRecorded()) + JSON.stringify(written);

    expect(recorded).toContain('hooks.beforeClean[1] exited');
    const keys = [world.lab.credentials, bastion].map(({ privateKey }) => privateKey.split('\n')[3]!);
    for (const text of [...registry.passwords.map((each) => each.slice(-18)), URL_PASSWORD, 'hook-42', ...keys])
      expect(recorded).not.toContain(text);
  });
});
