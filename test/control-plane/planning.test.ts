import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { readBackup } from '../../activities/control-plane/backup-file.js';
import { backUpIfDue } from '../../activities/control-plane/backup.js';
import { refuseTakenEndpoint } from '../../activities/control-plane/other-cluster.js';
import { configurationOf } from '../../activities/control-plane/settings.js';
import { ending, inputsOf, telling } from '../../activities/site/machine/state.js';
import { planSite } from '../../activities/site/plan/planner.js';
import { skewOfUpgrade } from '../../activities/site/plan/versions.js';
import { verdictOf } from '../../activities/site/status.js';
import { stagedReason } from '../../api/site/machine.js';
import { makeAuthority } from '../../clients/certificates.js';

const [OLD, NEW] = ['v1.33.4', 'v1.34.3'];
const names = ['worker-1', 'cp-1', 'cp-2', 'worker-2', 'cp-3'];
const entryOf = (name: string) => ({
  name,
  role: name.startsWith('cp') ? 'control-plane' : 'worker',
  ssh: { address: name, secret: 'ssh' },
});

/** A cluster on the old version, whose Site asks for the new one. */
function cluster(maxUnavailable = 1) {
  const controlPlane = { kubeadm: {}, endpoint: '192.0.2.1' };
  const rollout = { maxParallel: 10, maxFailed: 0, maxUnavailable, upgrade: 'Automatic' };
  const spec = { controlPlane, kubernetesVersion: NEW, machines: names.map(entryOf), rollout };
  const machines: any[] = spec.machines.map((machine) => ({
    metadata: { name: machine.name },
    spec: { site: 'edge', machine, kubernetesVersion: OLD, controlPlane },
    status: {
      phase: 'Running',
      host: machine,
      kubernetesVersion: OLD,
      member: machine.role === 'worker' ? undefined : { version: OLD, configuration: configurationOf(spec) },
    },
  }));
  const view = (changes = {}): any => {
    const nodeOf = ({ status }: any) => ({
      status: {
        conditions: [{ type: 'Ready', status: 'True' }],
        nodeInfo: { kubeletVersion: status.kubernetesVersion },
      },
    });
    const nodes = new Map(machines.map((machine) => [machine.metadata.name, nodeOf(machine)]));
    const [unreadable, boots, secrets] = [new Map(), new Map(), new Map()];
    const seen = { cluster: { id: 'id', kubernetesVersion: NEW, nodes }, builtVersion: OLD };
    const now = '2030-01-01T00:00:00Z';
    return {
      site: { metadata: { name: 'edge' }, spec },
      machines,
      unreadable,
      boots,
      secrets,
      now,
      ...seen,
      ...changes,
    };
  };
  return { spec, machines, view };
}

test('in whatever order machines move, one member changes at a time, and no kubelet overtakes an API server', () => {
  const property = fc.property(
    fc.array(fc.nat(4), { maxLength: 40 }),
    fc.integer({ min: 1, max: 5 }),
    (order, limit) => {
      const { machines, view } = cluster(limit);
      const members = machines.filter(({ status }) => status.member);
      for (const index of [...order, ...Array.from({ length: 100 }, (_, turn) => turn % 5)]) {
        const plans = planSite(view()).machines;
        for (const { machine, spec } of plans) if (spec) machine!.spec = spec;
        expect(members.filter(({ spec }) => spec.operation?.turn).length).toBeLessThan(2);

        const machine = machines[index];
        const { operation, kubernetesVersion } = machine.spec;
        if (!operation) continue;
        const staged = telling({ state: 'Waiting', reason: stagedReason, message: '' }, machine);
        Object.assign(machine.status, operation.turn ? ending('Running', 'Done', machine) : staged);
        if (!operation.turn) continue;
        if (operation.type === 'Configure') machine.status.member.version = kubernetesVersion;
        else {
          expect(members.map(({ status }) => status.member.version)).toEqual([NEW, NEW, NEW]);
          machine.status.kubernetesVersion = kubernetesVersion;
        }
      }
      expect(machines.map(({ status }) => status.kubernetesVersion)).toEqual(names.map(() => NEW));
    },
  );
  fc.assert(property, { seed: 13, numRuns: 20 });
});

test('until the control plane is upgraded, a new machine joins with what that runs', () => {
  const { spec, view } = cluster();
  spec.machines.push(entryOf('worker-3'));
  expect(planSite(view()).machines.at(-1)?.spec).toMatchObject({ kubernetesVersion: OLD, operation: { type: 'Join' } });
});

test('certificates are renewed when their date has come, also while the cluster does not answer', () => {
  const { machines, view } = cluster();
  machines[1].status.member.certificatesRenew = '2029-12-31T00:00:00Z';
  machines[2].status.member.certificatesRenew = '2030-01-02T00:00:00Z';
  const admitted = planSite(view({ cluster: undefined, hold: 'Checks' })).machines.filter(
    ({ spec }) => spec?.operation,
  );
  expect(admitted).toMatchObject([{ name: 'cp-1', operation: { type: 'Renew' } }]);
});

test.for([
  ['v1.35.0', OLD, OLD, 'skips no minor version'],
  ['v1.35.0', NEW, OLD, 'it runs v1.33.4'],
  ['v1.32.0', OLD, OLD, 'does not go back'],
  [NEW, OLD, 'v1.30.1', 'the kubelet of worker-1'],
] as const)('the way to %s is refused from %s, with a kubelet of %s', ([wanted, built, kubelet, cause]) => {
  const { machines } = cluster();
  expect(skewOfUpgrade(NEW, OLD, machines)).toBeUndefined();
  machines[0].status.kubernetesVersion = kubelet;
  expect(skewOfUpgrade(wanted, built, machines)?.message).toContain(cause);
});

test('a backup that is cut short or changed anywhere in its snapshot is refused', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-backup-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const pair = { cert: 'a', key: 'b' };
  const keys = { ca: pair, etcd: pair, proxy: pair, sa: pair };
  const fields = { site: 'default/edge', taken: '', cluster: 'id', version: NEW, settings: {}, controlPlane: {}, keys };
  const header = Buffer.from(`${JSON.stringify({ slipwayBackup: 1, ...fields })}\n`);
  const data = Buffer.alloc(200_000, 'etcd\n');
  const whole = Buffer.concat([header, data, createHash('sha256').update(data).digest()]);
  const read = (bytes: Buffer) => writeFile(join(dir, 'file'), bytes).then(() => readBackup(join(dir, 'file')));
  expect(await read(whole)).toMatchObject({ ...fields, offset: header.length });

  const property = fc.asyncProperty(fc.integer({ min: header.length, max: whole.length - 1 }), async (at) => {
    await expect(read(whole.subarray(0, at))).rejects.toThrow('cut short or damaged');
    await expect(read(Buffer.from(whole).fill(whole[at]! ^ 1, at, at + 1))).rejects.toThrow('cut short or damaged');
  });
  await fc.assert(property, { seed: 13, numRuns: 20 });
  await expect(read(data)).rejects.toThrow("is not a backup of slipway's");
});

test.for([
  { state: 'Working', ageHours: 1, reason: 'ControlPlanePending' },
  { state: 'Failed', ageHours: 1, reason: 'BackupFailed' },
  { state: 'Working', ageHours: 7, reason: 'BackupFailed' },
])('the first backup, with a member $state after $ageHours h, is $reason', async ({ state, ageHours, reason }) => {
  const machine = entryOf('cp-1');
  const member: any = { metadata: { name: 'cp-1' }, spec: { site: 'edge', machine } };
  member.status = { outcome: { state, inputs: inputsOf(member) } };
  const site: any = {
    metadata: { name: 'edge', creationTimestamp: new Date(Date.now() - ageHours * 3_600_000).toISOString() },
    spec: { controlPlane: { kubeadm: { backup: { every: '6h' } } }, machines: [machine] },
  };
  // No member has joined, so a backup that is tried fails.
  const reach: any = { kube: { list: async () => [member] } };
  await expect(backUpIfDue(reach, site)).rejects.toMatchObject({ facts: { reason } });
});

test('no cluster is started where a server answers at the endpoint', async () => {
  const server = createServer(await makeAuthority({ name: 'another', lifeMs: 60_000 })).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const host: any = { member: { controlPlane: { endpoint: `127.0.0.1:${(server.address() as any).port}` } } };
  await expect(refuseTakenEndpoint(host)).rejects.toMatchObject({ facts: { reason: 'OtherCluster' } });
  await once(server.close(), 'close');
  await expect(refuseTakenEndpoint(host)).resolves.toBeUndefined();
});

test.for(['cp-1', 'worker-1'])('a failure of %s before there is a cluster fails the Site', (name) => {
  const { machines, view } = cluster();
  const survey = view({ cluster: undefined, isUnfounded: true, catalogs: [] });
  const round: any = { site: { inputs: '' }, contentDone: false };
  for (const machine of machines) machine.status = { phase: 'Pending' };
  for (const { machine, spec } of planSite(survey).machines) machine!.spec = spec!;
  expect(verdictOf(round, survey, planSite(survey)).problem).toBeUndefined();

  for (const machine of machines) {
    const state = machine.metadata.name === name ? 'Failed' : 'Waiting';
    const wait = machine.spec.operation.turn ? 'ControlPlanePending' : stagedReason;
    const reason = state === 'Failed' ? 'JoinFailed' : wait;
    Object.assign(machine.status, telling({ state, reason, message: '' }, machine));
  }
  expect(verdictOf(round, survey, planSite(survey)).problem).toMatchObject({ kind: 'blocked', reason: 'JoinFailed' });
});
