/** New settings, or a new version of Kubernetes, on a host that has joined. Its Node, its certificate and its data stay. */
import { blocked, fault } from '../../api/problem.js';
import { jobFolder, readJobFile, runRepeatableJob } from '../../clients/ssh/jobs.js';
import { commandFailed } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { installPackages } from './install.js';
import { bareVersion } from './kube-node.js';
import {
  componentDownload,
  KUBERNETES_PROGRAMS,
  namedVersionOf,
  RUNTIME_PROGRAMS,
  type ComponentId,
} from './plan/downloads.js';
import type { Service } from './plan/settings.js';
import { installProgram, noteProgram, PROGRAMS, STAGED, tryProgram, type Installation } from './programs.js';
import { isFinished, markFinished, noteRevision, RECORD } from './record.js';
import {
  noteRestarts,
  planSettings,
  restartIfDue,
  RESTARTS,
  restartsOf,
  tryKubeletFlags,
  writeSettings,
  type SettingsPlan,
} from './settings.js';

/** What an upgrade is for. */
export interface Upgrade {
  kubernetes: boolean;
  settings?: boolean;
  /** What was changed by hand gives way. */
  overwrite?: boolean;
  /** It is the first of a control plane that kubeadm upgrades in the same step. */
  leads?: boolean;
  /** Its Node has not been drained, so nothing may restart. */
  inService?: boolean;
}

interface Change {
  files: SettingsPlan;
  programs: [ComponentId, version: string][];
  restarts: Service[];
}

const MARK = `${RECORD}/done/upgrade`;
/** On a control plane, kubeadm waits up to five minutes for each of its programs. */
const TIMEOUT_SEC = 45 * 60;

const runsAs: Partial<Record<ComponentId, Service>> = {
  kubelet: 'kubelet',
  containerd: 'containerd',
  runc: 'containerd',
};

/** Proves all that can be proved, and uses none of it yet. Returns whether the kubelet or the runtime must restart. */
export async function stage(installation: Installation, upgrade: Upgrade): Promise<boolean> {
  const change = upgrade.settings ? await planChange(installation, upgrade) : undefined;
  if (upgrade.kubernetes) await stageKubernetes(installation);
  await tryKubeletFlags(installation, `${upgrade.kubernetes ? STAGED : PROGRAMS}/kubelet`);
  for (const [id, version] of change?.programs ?? []) await tryProgram(installation, id, version);
  return upgrade.kubernetes || Boolean(change?.restarts.length);
}

export async function carryOut(installation: Installation, upgrade: Upgrade): Promise<void> {
  const { session, spec, facts } = installation;
  const change = upgrade.settings ? await planChange(installation, upgrade) : undefined;
  if (upgrade.inService && (upgrade.kubernetes || change?.restarts.length))
    throw fault('Superseded', 'The Node must be drained after all');
  if (change) {
    await noteRestarts(session, change.restarts);
    for (const [id, version] of change.programs) await installProgram(installation, id, version);
    const files = change.programs.length > 0 ? await planSettings(installation) : change.files;
    await writeSettings(installation, files, upgrade.overwrite);
    if (spec.repository.iso && !isFinished(facts, 'packages', spec)) {
      await installPackages(installation);
      await markFinished(session, 'packages', spec);
    }
    await restartIfDue(session, ['containerd']);
  }
  // The old kubelet may not know the new flags.
  if (upgrade.kubernetes) await upgradeKubernetes(installation, upgrade);
  if (change) await restartIfDue(session, ['kubelet']);
  const tidy = sh`rm -rf ${STAGED} ${RECORD}/downloads\n`;
  await session.run('tidy up', tidy + (change ? noteRevision(spec) : ''));
}

/** A program changes only to a version that the spec names, so new defaults leave a host that has joined as it is. */
async function planChange(installation: Installation, { kubernetes, overwrite = false }: Upgrade): Promise<Change> {
  const { session, spec, facts } = installation;
  const present = await planSettings(installation);
  const ids: ComponentId[] = ['kubecni', ...(present.ownsRuntime ? RUNTIME_PROGRAMS : [])];
  const lost: string[] = [];
  const programs = [...ids, ...(kubernetes ? [] : KUBERNETES_PROGRAMS)].flatMap((id): Change['programs'] => {
    const { version, changed = [] } = present.programs.get(id) ?? {};
    const named = ids.includes(id) ? namedVersionOf(id, spec, facts.arch) : undefined;
    // The first release noted no versions.
    const isNew = named && (version ? named !== version : !isFinished(facts, 'runtime', spec));
    if (!isNew) return version && overwrite && changed.length > 0 ? [[id, version]] : [];
    // With a restart due, it is an earlier attempt that has begun on it.
    if (present.restarts.length === 0) lost.push(...changed);
    return [[id, named]];
  });

  const containerd = new Map(programs).get('containerd');
  const files = containerd ? await planSettings(installation, containerd) : present;
  if (spec.registries.length > 0 && !files.ownsRuntime) {
    throw blocked('InvalidSpec', `hosts.registries cannot be given to the runtime that ${session.where} has brought`, {
      fix: "Put that runtime's own settings in hosts.files.",
    });
  }
  lost.push(...files.lost);
  if (lost.length > 0 && !overwrite) {
    throw blocked('ChangedByHand', `The upgrade would undo a change by hand on ${session.where}: ${lost.join(', ')}`, {
      fix: 'Put what should stay into the Site, and run `slipway upgrade` with --overwrite.',
    });
  }
  const restarts = [...restartsOf(files, overwrite), ...programs.flatMap(([id]) => runsAs[id] ?? [])];
  return { files, programs, restarts };
}

async function stageKubernetes({ session, spec, facts, deliver }: Installation): Promise<void> {
  for (const id of KUBERNETES_PROGRAMS)
    await deliver(componentDownload(id, spec, facts.arch), { path: `${STAGED}/${id}`, mode: '0755' });
  const script = sh`${STAGED}/kubeadm version -o short; ${STAGED}/kubelet --version`;
  const versions = (await session.run('run the new programs', script)).match(/v\d+\.\d+\.\d+/g) ?? [];
  const other = versions.find((version) => bareVersion(version) !== bareVersion(spec.kubernetesVersion));
  if (other)
    throw blocked('WrongVersion', `The programs that were downloaded as ${spec.kubernetesVersion} are of ${other}`, {
      fix: 'Correct kubernetesVersion, or the mirror.',
    });
}

async function upgradeKubernetes(installation: Installation, { leads }: Upgrade): Promise<void> {
  const { session, spec, facts } = installation;
  const version = spec.kubernetesVersion;
  const mark = `upgraded-${version}`;
  if (facts.marks.includes(mark)) return;
  await stageKubernetes(installation);

  const args = [
    // KubeKey leaves etcd's version to the operator.
    ...(leads ? ['apply', version, '--yes', '--etcd-upgrade=false'] : ['node']),
    // A container shows neither the kernel's configuration nor all of its cgroups.
    ...(facts.inUserNamespace ? ['--ignore-preflight-errors=SystemVerification'] : []),
  ];
  const script = [
    sh`set -e
    ! grep -qsx ${mark} ${MARK} || exit 0
    mkdir -p ${RECORD}/done
    rm -f ${MARK}
    ${STAGED}/kubeadm upgrade ${args}`,
    ...KUBERNETES_PROGRAMS.map((id) => sh`mv -f ${STAGED}/${id} ${PROGRAMS}/${id}` + noteProgram(id, version)),
    sh`sync
    systemctl daemon-reload
    systemctl restart kubelet
    rm -f ${RESTARTS}/kubelet
    echo ${mark} >${MARK}
    sync ${MARK}`,
  ].join('\n');
  const { key, code } = await runRepeatableJob(session, 'upgrade', TIMEOUT_SEC, script);
  if (code === 0) return;
  const failure = commandFailed('upgrade the kubelet', session.where, code, await readJobFile(session, key, 'log'));
  if (failure.facts.kind === 'blocked') throw failure;
  // Each further attempt would stop the control plane again.
  throw (leads ? blocked : fault)('UpgradeFailed', failure.facts.message, {
    fix: `The output is in ${jobFolder(key)}/log on the host.`,
  });
}
