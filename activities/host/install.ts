/** The phases that put software on the host. Each can stop anywhere and be run again. */
import { minorOf, type HostSpec } from '../../api/node/host.js';
import type { HostNeeds } from '../../api/node/index.js';
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import { jobFolder, readJobFile, runRepeatableJob } from '../../clients/ssh/jobs.js';
import { commandFailed, SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { bringsOwnRuntime, CONTAINERD_CONFIG, CONTAINERD_UNIT, CRICTL_CONFIG, criSocketOf } from './plan/containerd.js';
import {
  componentDownload,
  isoDownload,
  KUBERNETES_PROGRAMS,
  RUNTIME_PROGRAMS,
  type Download,
} from './plan/downloads.js';
import { KUBELET_UNIT, KUBELET_UNIT_PATH, kubeletDropIn } from './plan/kubelet.js';
import {
  conntrackPackage,
  defaultPackages,
  ISO_FOLDER,
  ISO_PATH,
  LASTING_FAILURE,
  LOOK_FOR_PACKAGES,
  packagesScript,
  type PackageManager,
} from './plan/packages.js';
import { installSettings, keepOriginal, weWrote } from './files.js';
import { installProgram, PROGRAMS, type Installation } from './programs.js';
import { ask, type HostFacts } from './record.js';
import { PAUSE_IMAGE, planSettings, RESTARTS, tryKubeletFlags, writeSettings } from './settings.js';

export const KEEPALIVED_CONFIG = '/etc/keepalived/keepalived.conf';

/** `namesFor` says which to install if the spec names none. */
export async function installPackages(
  { session, spec, facts, deliver }: Omit<Installation, 'supplies'>,
  namesFor = defaultPackages,
): Promise<void> {
  const { iso, packages: named } = spec.repository;
  if (iso === undefined) return;

  const found = await ask(session, 'find the package manager', LOOK_FOR_PACKAGES);
  const manager = found.manager as PackageManager | undefined;
  if (!manager) {
    throw blocked('Unsupported', `${session.where} has none of apt-get, dnf and yum`, {
      fix: 'Leave repository out, and put the packages in the image.',
    });
  }
  if (iso !== 'none')
    await deliver(isoDownload(iso, facts.os, spec.component, facts.arch), { path: ISO_PATH, mode: '0644' });

  const packages = named.length > 0 ? named : namesFor(manager, 'keepsTime' in found);
  const script = packagesScript({ ...spec.repository, packages }, manager);
  const { key, code } = await runRepeatableJob(session, 'packages', 3600, script);
  if (code !== 0) {
    // A source's URL can hold a password.
    const log = (await readJobFile(session, key, 'log')).replace(/\/\/[^\s/@]+@/g, '//');
    const { facts: failure } = commandFailed('install the packages', session.where, code, log);
    const fix = `Check repository.packages and repository.update. The output is in ${jobFolder(key)}/log on the host.`;
    throw failure.kind === 'blocked'
      ? blocked(failure.reason, failure.message, { fix: failure.fix })
      : (LASTING_FAILURE.test(log) ? blocked : fault)('PackagesFailed', failure.message, { fix });
  }
  if (iso !== 'none') await session.run('remove the ISO', sh`rm -rf --one-file-system ${ISO_FOLDER}`);
}

/** Returns warnings. */
export async function installBinaries(installation: Installation): Promise<string[]> {
  const { session, spec } = installation;
  for (const id of [...KUBERNETES_PROGRAMS, 'kubecni'] as const) await installProgram(installation, id);
  await tryKubeletFlags(installation, `${PROGRAMS}/kubelet`);

  await installSettings(session, KUBELET_UNIT_PATH, KUBELET_UNIT);
  await installSettings(session, `${KUBELET_UNIT_PATH}.d/kubelet.conf`, kubeletDropIn(spec));
  // The links are for sudo's short PATH. /usr may be read-only.
  const script = `
    for name in kubeadm kubelet; do [ -e /usr/bin/$name ] || ln -sf /usr/local/bin/$name /usr/bin/$name || true; done
    systemctl --quiet enable kubelet`;
  await session.run('enable the kubelet', script);
  return minorOf(spec) < 32 ? installConntrack(installation) : [];
}

/** kubeadm before 1.32 refuses a host without it. A failure only warns, since a bootstrap command may yet bring it. */
async function installConntrack(installation: Installation): Promise<string[]> {
  const { session, spec } = installation;
  if (!(await session.run('look for conntrack', 'command -v conntrack >/dev/null || echo missing'))) return [];
  const repository = { iso: 'none', update: true, packages: [] };
  try {
    await installPackages({ ...installation, spec: { ...spec, repository } }, (manager) => [conntrackPackage(manager)]);
    return [];
  } catch (error) {
    if (!isProblem(error, 'PackagesFailed', 'Unsupported')) throw error;
    return [`Kubernetes ${spec.kubernetesVersion} needs conntrack. ${error.facts.message}`];
  }
}

/** False if the host brings a runtime of its own. */
async function needsRuntime(session: Session, spec: HostSpec): Promise<boolean> {
  const socket = criSocketOf(spec).replace('unix://', '');
  const probe = [
    sh`[ ! -S ${socket} ] || echo socket=yes`,
    '! command -v containerd >/dev/null || echo containerd=yes',
    `! ${weWrote(CONTAINERD_CONFIG)} || echo ours=yes`,
  ];
  const found = await ask(session, 'look for a container runtime', probe.join('\n'));
  if (bringsOwnRuntime(spec) && !found.socket) {
    throw waiting('RuntimeMissing', `No container runtime listens on ${socket} on ${session.where}`, {
      fix: 'Start it, or leave containerManager.criSocket out so that slipway installs containerd.',
    });
  }
  return !bringsOwnRuntime(spec) && !(found.socket && found.containerd && !found.ours);
}

export async function needsOf(session: Session, spec: HostSpec, { arch, os }: HostFacts): Promise<HostNeeds> {
  return { arch, os, runtime: await needsRuntime(session, spec) };
}

/** All that these phases would send to such a host. */
export function downloadsFor(spec: HostSpec, { arch, os, runtime }: HostNeeds): Download[] {
  const { iso = 'none' } = spec.repository;
  const components = [...KUBERNETES_PROGRAMS, 'kubecni', ...(runtime ? RUNTIME_PROGRAMS : [])] as const;
  return [
    ...components.map((id) => componentDownload(id, spec, arch)),
    ...(os && iso !== 'none' ? [isoDownload(iso, os, spec.component, arch)] : []),
  ];
}

export async function installRuntime(installation: Installation): Promise<void> {
  const { session, spec } = installation;
  if (!(await needsRuntime(session, spec))) return;

  const listImages = sh`kubeadm config images list --kubernetes-version ${spec.kubernetesVersion} | grep /pause: >${PAUSE_IMAGE}`;
  // The second marks the installation as ours to finish.
  await session.run("ask for kubeadm's pause image", `${listImages}\n${keepOriginal(CONTAINERD_CONFIG)}`);
  for (const id of RUNTIME_PROGRAMS) await installProgram(installation, id);
  await session.run('run the runtime', 'runc --version; containerd --version');
  // Which configuration it reads is asked of the program, as an override can bring any.
  await writeSettings(installation, await planSettings(installation));
  await installSettings(session, '/etc/crictl.yaml', CRICTL_CONFIG);
  await installSettings(session, '/etc/systemd/system/containerd.service', CONTAINERD_UNIT);
  const start = `systemctl --quiet enable containerd; systemctl restart containerd; rm -f ${RESTARTS}/containerd`;
  await session.within(SLOW_SEC).run('start containerd', start);
}
