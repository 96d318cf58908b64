/** The steps that change a running member in place: a new version or configuration, and new certificates. */
import { blocked, fault } from '../../api/problem.js';
import { hashOf } from '../../clients/hash.js';
import { jobFolder, readJobFile, runRepeatableJob } from '../../clients/ssh/jobs.js';
import { commandFailed, SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes } from '../../clients/ssh/upload.js';
import { bareVersion } from '../host/kube-node.js';
import { kubeadmsCause } from '../host/plan/join-report.js';
import { STAGED } from '../host/programs.js';
import { RECORD } from '../host/record.js';
import { withClusterOf } from '../site/control-plane.js';
import type { HostStep } from '../site/machine/checks.js';
import { requireBegun } from '../site/machine/record.js';
import { siteOf } from '../site/machine/state.js';
import { NOTE_MANIFESTS, noteConfiguration } from './by-hand.js';
import { onHost } from './hosts.js';
import { changeFounding, readFounding } from './keys.js';
import { RESTART_PROGRAMS } from './programs.js';
import { configurationOf, initConfiguration } from './settings.js';

const KUBEADM = `${STAGED}/kubeadm`;
const WANTED = `${RECORD}/kubeadm-wanted.yaml`;
const UPLOADED = `${RECORD}/kubeadm-uploaded.yaml`;
/** kubeadm waits up to five minutes for each of four programs, and as long again to roll one back. */
const TIMEOUT_SEC = 45 * 60;

/** Proves that the new kubeadm takes the configuration, and that the host can get the images. */
export function stageMember(step: HostStep): Promise<void> {
  return onHost(step, async ({ session, member }) => {
    await uploadBytes(session, initConfiguration(member), { path: WANTED, mode: '0600' });
    const { code, stderr } = await session.attempt(sh`${KUBEADM} config validate --config ${WANTED}`);
    if (code !== 0) {
      throw blocked(
        'InvalidSpec',
        `kubeadm refuses the configuration: ${kubeadmsCause(stderr) ?? `exit code ${code}`}`,
        {
          fix: 'Correct controlPlane.kubeadm.',
        },
      );
    }
    await session.within(SLOW_SEC).run('pull the images', sh`${KUBEADM} config images pull --config ${WANTED}`);
  });
}

/** The first member takes the cluster to the new version with `upgrade apply`, and the others follow. */
export function upgradeMember(step: HostStep): Promise<void> {
  const { kube, signal } = step;
  return onHost(step, async ({ machine, session, facts, member }) => {
    requireBegun(machine, ['Configure'], ['Upgrading']);
    const { spec } = machine;
    const site = siteOf(machine);
    const [version, configuration] = [spec.kubernetesVersion, configurationOf(spec)];
    const { version: built = version } = await readFounding(kube, site);
    const isFirst = bareVersion(built) !== bareVersion(version);
    const ignored = [
      ...(facts.inUserNamespace ? ['SystemVerification'] : []),
      // kubeadm looks for CoreDNS even where it is turned off.
      ...(spec.controlPlane.addons && !spec.controlPlane.addons.coreDNS
        ? ['CoreDNSUnsupportedPlugins', 'CoreDNSMigration']
        : []),
    ];
    const args = [
      ...(isFirst ? ['apply', member.host.kubernetesVersion, '--yes'] : ['node']),
      ...ignored.map((check) => `--ignore-preflight-errors=${check}`),
    ];
    // `upgrade apply` reads the old version there, and writes the new one itself.
    const uploaded = initConfiguration({
      ...member,
      host: { ...member.host, kubernetesVersion: `v${bareVersion(built)}` },
    });
    await uploadBytes(session, uploaded, { path: UPLOADED, mode: '0600' });
    const reconfigure = sh`
      rm -f /etc/kubernetes/pki/apiserver.crt /etc/kubernetes/pki/apiserver.key
      ${KUBEADM} init phase certs apiserver --config ${UPLOADED}
      ${KUBEADM} init phase upload-config kubeadm --config ${UPLOADED}`;
    // An attempt that has failed may have left another configuration in the cluster than this member runs.
    const isPlain = sh`[ ${machine.status?.member?.configuration ?? ''} = ${configuration} ] && [ ! -e ${WANTED}.tried ]`;
    const script = `
      if ! { ${isPlain}; }; then touch ${WANTED}.tried; ${reconfigure}; fi
      ${sh`${KUBEADM} upgrade ${args}`}
      ${NOTE_MANIFESTS}
      find /etc/kubernetes/tmp -maxdepth 1 -name 'kubeadm-backup-etcd-*' -newer ${UPLOADED} -exec rm -rf {} + || true
      rm -f ${WANTED}.tried`;
    await runOnce(session, 'configure', [spec.operation?.id, version, configuration], script);

    await withClusterOf(kube, site, spec, signal, noteConfiguration);
    await changeFounding(kube, site, (live) => ({ ...live, version, configuration }));
  });
}

/** The scheduler and the controller manager read their certificates only when they start. */
export function renewCertificates(step: HostStep): Promise<void> {
  return onHost(step, ({ machine, session }) => {
    requireBegun(machine, ['Renew'], ['Renewing']);
    return runOnce(
      session,
      'renew',
      [machine.spec.operation?.id],
      `kubeadm certs renew all\nsync\n${RESTART_PROGRAMS}`,
    );
  });
}

/** Runs a script again until it has once succeeded for these `inputs`. */
async function runOnce(session: Session, name: string, inputs: unknown[], body: string): Promise<void> {
  const [mark, path] = [`${name}-${hashOf(inputs)}`, `${RECORD}/done/${name}`];
  const script = `set -e
    umask 022
    ! grep -qsx ${mark} ${path} || exit 0
    ${body}
    sync
    echo ${mark} >${path}`;
  const { key, code } = await runRepeatableJob(session, name, TIMEOUT_SEC, script);
  if (code === 0) return;
  if (code === 128 + 15 || code === 128 + 9) throw fault('JobInterrupted', `kubeadm was stopped on ${session.where}`);
  const log = await readJobFile(session, key, 'log');
  const failure = commandFailed(`${name} the control plane`, session.where, code, kubeadmsCause(log) ?? '');
  // Each further attempt would stop the member again.
  const hasStopped = /Moving new manifest|Moved new manifest/.test(log);
  throw (hasStopped || failure.facts.kind === 'blocked' ? blocked : fault)('UpgradeFailed', failure.facts.message, {
    fix: `Mend the cause or undo the edit, and run \`slipway sync\`. The output is in ${jobFolder(key)}/log on the host.`,
  });
}
