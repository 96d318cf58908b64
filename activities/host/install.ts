/** The phases that put software on the host. Each can stop anywhere and be run again. */
import type { HostSpec } from '../../api/node/host.js';
import type { HostNeeds } from '../../api/node/index.js';
import { blocked, fault, waiting } from '../../api/problem.js';
import { jobFolder, readJobFile, runRepeatableJob } from '../../clients/ssh/jobs.js';
import { commandFailed, SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import type { Destination } from '../../clients/ssh/upload.js';
import {
  bringsOwnRuntime,
  CONTAINERD_UNIT,
  containerdConfig,
  CRICTL_CONFIG,
  criSocketOf,
  sandboxImageOf,
} from './plan/containerd.js';
import { componentDownload, isoDownload, type ComponentId, type Download } from './plan/downloads.js';
import { KUBELET_UNIT, kubeletDropIn } from './plan/kubelet.js';
import { ISO_FOLDER, ISO_PATH, packagesScript, type PackageManager } from './plan/packages.js';
import { installSettings, weWrote } from './files.js';
import { ask, RECORD, type HostFacts } from './record.js';

export interface Installation {
  session: Session;
  spec: HostSpec;
  facts: HostFacts;
  /** Puts a verified download on the host. */
  deliver: (download: Download, to: Destination) => Promise<void>;
}

export const PROGRAMS = '/usr/local/bin';
export const KUBERNETES_PROGRAMS = ['kubeadm', 'kubelet', 'kubectl'] as const;
export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
export const KEEPALIVED_CONFIG = '/etc/keepalived/keepalived.conf';
export const KUBELET_UNIT_PATH = '/etc/systemd/system/kubelet.service';

export async function installPackages({ session, spec, facts, deliver }: Installation): Promise<void> {
  const { iso } = spec.repository;
  if (iso === undefined) return;

  const find = 'for name in apt-get dnf yum; do command -v $name >/dev/null && echo $name && break; done; true';
  const manager = (await session.run('find the package manager', find)) as PackageManager | '';
  if (manager === '') {
    throw blocked('Unsupported', `${session.where} has none of apt-get, dnf and yum`, {
      fix: 'Leave repository out, and put the packages in the image.',
    });
  }
  if (iso !== 'none')
    await deliver(isoDownload(iso, facts.os, spec.component, facts.arch), { path: ISO_PATH, mode: '0644' });

  const { key, code } = await runRepeatableJob(session, 'packages', 3600, packagesScript(spec.repository, manager));
  if (code !== 0) {
    // A source's URL can hold a password.
    const log = (await readJobFile(session, key, 'log')).replace(/\/\/[^\s/@]+@/g, '//');
    const { facts: failure } = commandFailed('install the packages', session.where, code, log);
    const fix = `Check repository.packages and repository.update. The output is in ${jobFolder(key)}/log on the host.`;
    const isLasting = /Unable to locate package|no installation candidate|No match for argument|No package /.test(log);
    throw failure.kind === 'blocked'
      ? blocked(failure.reason, failure.message, { fix: failure.fix })
      : (isLasting ? blocked : fault)('PackagesFailed', failure.message, { fix });
  }
  if (iso !== 'none') await session.run('remove the ISO', sh`rm -rf --one-file-system ${ISO_FOLDER}`);
}

export async function installBinaries(installation: Installation): Promise<void> {
  const { session, spec } = installation;
  for (const id of KUBERNETES_PROGRAMS) await program(installation, id, `${PROGRAMS}/${id}`);
  await archive(installation, 'kubecni', '/opt/cni/bin');

  await installSettings(session, KUBELET_UNIT_PATH, KUBELET_UNIT);
  await installSettings(session, `${KUBELET_UNIT_PATH}.d/kubelet.conf`, kubeletDropIn(spec));
  // The links are for sudo's short PATH. /usr may be read-only.
  const script = `
    for name in kubeadm kubelet; do [ -e /usr/bin/$name ] || ln -sf /usr/local/bin/$name /usr/bin/$name || true; done
    systemctl --quiet enable kubelet`;
  await session.run('enable the kubelet', script);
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
  const components = [
    ...KUBERNETES_PROGRAMS,
    'kubecni',
    ...(runtime ? (['runc', 'containerd', 'crictl'] as const) : []),
  ] as const;
  return [
    ...components.map((id) => componentDownload(id, spec, arch)),
    ...(os && iso !== 'none' ? [isoDownload(iso, os, spec.component, arch)] : []),
  ];
}

export async function installRuntime(installation: Installation): Promise<void> {
  const { session, spec, facts } = installation;
  if (!(await needsRuntime(session, spec))) return;

  const listImages = sh`kubeadm config images list --kubernetes-version ${spec.kubernetesVersion} | grep /pause:`;
  const sandboxImage = sandboxImageOf(spec, await session.run("ask for kubeadm's pause image", listImages));
  // First, because it marks the installation as ours to finish. It can hold a registry's password.
  await installSettings(
    session,
    CONTAINERD_CONFIG,
    containerdConfig(spec.registry, sandboxImage, facts.inUserNamespace),
    '0600',
  );
  await program(installation, 'runc', '/usr/local/sbin/runc');
  await archive(installation, 'containerd', '/usr/local');
  await archive(installation, 'crictl', '/usr/local/bin');
  await installSettings(session, '/etc/crictl.yaml', CRICTL_CONFIG);
  await installSettings(session, '/etc/systemd/system/containerd.service', CONTAINERD_UNIT);
  await session
    .within(SLOW_SEC)
    .run('start containerd', 'runc --version; systemctl --quiet enable containerd; systemctl restart containerd');
}

function program({ spec, facts, deliver }: Installation, id: ComponentId, path: string): Promise<void> {
  return deliver(componentDownload(id, spec, facts.arch), { path, mode: '0755' });
}

async function archive(
  { session, spec, facts, deliver }: Installation,
  id: ComponentId,
  folder: string,
): Promise<void> {
  const path = `${RECORD}/downloads/${id}.tgz`;
  await deliver(componentDownload(id, spec, facts.arch), { path, mode: '0600' });
  const unpack = sh`umask 022; mkdir -p ${folder}; tar -xzf ${path} -C ${folder} --no-same-owner --no-overwrite-dir`;
  await session.within(SLOW_SEC).run(`unpack ${id}`, unpack);
}
