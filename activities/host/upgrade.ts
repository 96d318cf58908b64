/** A new version of Kubernetes on a host that has joined. Its Node, its certificate and its data stay. */
import { jobFolder, readJobFile, runRepeatableJob } from '../../clients/ssh/jobs.js';
import { commandFailed } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { blocked, fault } from '../../api/problem.js';
import { KUBERNETES_PROGRAMS, PROGRAMS, type Installation } from './install.js';
import { bareVersion } from './kube-node.js';
import { componentDownload } from './plan/downloads.js';
import { RECORD } from './record.js';

/** Beside the programs in use, so that there is room for them, and a rename puts each in place. */
export const STAGED = `${PROGRAMS}/.slipway-staged`;

const MARK = `${RECORD}/done/upgrade`;
const UPGRADE_TIMEOUT_SEC = 15 * 60;

/** Puts the programs on the host, and proves that they run there and are what was asked for. Nothing uses them yet. */
export async function stage({ session, spec, facts, deliver }: Installation): Promise<void> {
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

export async function upgrade(installation: Installation): Promise<void> {
  const { session, spec, facts } = installation;
  const mark = `upgraded-${spec.kubernetesVersion}`;
  if (facts.marks.includes(mark)) return;
  await stage(installation);

  // A container shows neither the kernel's configuration nor all of its cgroups.
  const flags = facts.inUserNamespace ? ['--ignore-preflight-errors=SystemVerification'] : [];
  const script = sh`set -e
    ! grep -qsx ${mark} ${MARK} || exit 0
    rm -f ${MARK}
    ${STAGED}/kubeadm upgrade node ${flags}
    for name in ${[...KUBERNETES_PROGRAMS]}; do mv -f ${STAGED}/"$name" ${PROGRAMS}/"$name"; done
    sync
    systemctl restart kubelet
    echo ${mark} >${MARK}
    sync ${MARK}`;
  const { key, code } = await runRepeatableJob(session, 'upgrade', UPGRADE_TIMEOUT_SEC, script);
  if (code !== 0) {
    const failure = commandFailed('upgrade the kubelet', session.where, code, await readJobFile(session, key, 'log'));
    if (failure.facts.kind === 'blocked') throw failure;
    throw fault('UpgradeFailed', failure.facts.message, { fix: `The output is in ${jobFolder(key)}/log on the host.` });
  }
  await session.run('tidy up', sh`rm -rf ${STAGED}`);
}
