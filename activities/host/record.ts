/** The host's own record, under /var/lib/slipway: who owns it, and which phases are done. */
import { installPhases, nodeAddresses, type HostSpec, type Phase } from '../../api/node/host.js';
import { blocked, type Problem } from '../../api/problem.js';
import { hashOf } from '../../clients/hash.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import type { HostAccess } from './description.js';
import type { OperatingSystem } from './plan/downloads.js';

export const RECORD = '/var/lib/slipway';
export const CLAIM = `${RECORD}/claim`;
/** The files that were in Kubernetes' folders when the host was claimed. */
export const FILES_BEFORE = `${RECORD}/files-before`;
/** The paths that follow from the settings, and go with them. */
export const MANAGED = `${RECORD}/managed`;
export const KUBELET_CONF = '/etc/kubernetes/kubelet.conf';
export const SHARED_FOLDERS = ['/etc/kubernetes', '/etc/cni', '/etc/flannel', '/etc/kubekey'];

export interface HostFacts {
  claim?: HostAccess['owner'];
  /** The marks of finished phases. */
  marks: string[];
  arch: string;
  os: OperatingSystem;
  machineId: string;
  /** What would keep a node from working, unless it has been seen to. */
  guards: { selinux: boolean; firewalld: boolean };
  /** Files have been written for its settings. */
  hasSettings: boolean;
  hasSystemd: boolean;
  hasKubeletConf: boolean;
  inUserNamespace: boolean;
}

const ARCHITECTURES: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64', armv7l: 'arm' };

const READ_FACTS = sh`
  echo "claim=$(cat ${CLAIM} 2>/dev/null)"
  echo marks=$(cat ${RECORD}/done/* 2>/dev/null)
  echo "arch=$(uname -m)"
  echo "machineId=$(cat /etc/machine-id 2>/dev/null)"
  echo uids=$(cat /proc/self/uid_map 2>/dev/null)
  ! grep -qs 1 /sys/fs/selinux/enforce || echo selinux=yes
  [ ! -L /run/systemd/units/invocation:firewalld.service ] || echo firewalld=yes
  [ ! -e ${MANAGED} ] || echo settings=yes
  [ ! -d /run/systemd/system ] || echo systemd=yes
  [ ! -e ${KUBELET_CONF} ] || echo kubeletConf=yes
  [ ! -e /etc/os-release ] || . /etc/os-release
  echo "osId=$ID"
  echo "osVersion=$VERSION_ID"`;

/** The `name=value` lines that a script prints. */
export async function ask(session: Session, purpose: string, script: string): Promise<Partial<Record<string, string>>> {
  const lines = (await session.run(purpose, script)).matchAll(/^([\w.-]+)=(.*)$/gm);
  return Object.fromEntries([...lines].map(([, name = '', value]) => [name, value]));
}

export async function readFacts(session: Session): Promise<HostFacts> {
  const answers = await ask(session, 'inspect the system', READ_FACTS);
  const [id, ...name] = answers.claim?.split(' ') ?? [];
  return {
    ...(id && { claim: { id, name: name.join(' ') } }),
    marks: answers.marks?.split(' ') ?? [],
    arch: ARCHITECTURES[answers.arch ?? ''] ?? answers.arch ?? '',
    os: { id: answers.osId ?? '', version: answers.osVersion ?? '' },
    machineId: answers.machineId ?? '',
    guards: { selinux: 'selinux' in answers, firewalld: 'firewalld' in answers },
    hasSettings: 'settings' in answers,
    hasSystemd: 'systemd' in answers,
    hasKubeletConf: 'kubeletConf' in answers,
    inUserNamespace: Boolean(answers.uids) && answers.uids !== '0 0 4294967295',
  };
}

/** Makes the host the owner's, or says whose it is. */
export async function claim(session: Session, owner: HostAccess['owner'], found: HostFacts): Promise<HostFacts> {
  let facts = found;
  if (facts.claim === undefined) {
    // A link is made whole or not at all, so of two owners that race only one wins.
    const script = sh`
      mkdir -p ${RECORD}
      cd ${RECORD}
      chmod 700 .
      [ -e ${CLAIM} ] || find ${SHARED_FOLDERS} >${FILES_BEFORE} 2>/dev/null || true
      echo ${`${owner.id} ${owner.name}`} >claim.$$
      sync claim.$$ ${FILES_BEFORE}
      ln claim.$$ ${CLAIM} 2>/dev/null || [ -e ${CLAIM} ]
      rm claim.$$
      sync .`;
    await session.run('claim the host', script);
    facts = await readFacts(session);
  }
  if (facts.claim?.id !== owner.id) throw claimedByAnother(session.where, facts);
  return facts;
}

export function claimedByAnother(where: string, facts: HostFacts): Problem {
  return blocked('HostInUse', `${where} belongs to ${facts.claim?.name} (${facts.claim?.id})`, {
    fix: `Correct this machine's name or address, or remove that one first. Only if it is gone for good, run "kubeadm reset" on the host and remove ${RECORD}.`,
  });
}

/** A phase is done again if what it installs has changed. Once the host has joined, nothing is. */
export function finishedPhases({ marks }: HostFacts, spec: HostSpec): Phase[] {
  if (marks.includes(markOf('join', spec))) return [...installPhases, 'join'];
  // With no packages to install, that phase ends together with the one before.
  const standsFor = (phase: Phase): Phase => (phase === 'packages' && !spec.repository.iso ? 'os' : phase);
  return installPhases.filter((phase) => marks.includes(markOf(standsFor(phase), spec)));
}

/** With just these settings, whether or not the host has joined since. */
export function isFinished({ marks }: HostFacts, phase: Phase, spec: HostSpec): boolean {
  return marks.includes(markOf(phase, spec));
}

/** That of the settings which the host was last given whole. */
export function revisionOn({ marks }: HostFacts): string | undefined {
  return marks.find((mark) => mark.startsWith('revision-'))?.slice('revision-'.length);
}

/** A script. */
export function noteRevision({ revision }: HostSpec): string {
  return revision ? sh`echo ${`revision-${revision}`} >${RECORD}/done/revision` : '';
}

/** The mark is written only after the phase's work is on the disk. */
export async function markFinished(session: Session, phase: Phase, spec: HostSpec): Promise<void> {
  const before =
    sh`rm -rf ${RECORD}/downloads; mkdir -p ${RECORD}/done\n` + (phase === 'join' ? noteRevision(spec) : '');
  const script = sh`
    sync
    echo ${markOf(phase, spec)} >${RECORD}/done/${phase}
    sync ${RECORD}/done/${phase} ${RECORD}/done`;
  await session.within(SLOW_SEC).run('record the progress', before + script);
}

function markOf(phase: Phase, spec: HostSpec): string {
  if (phase === 'join') return 'joined';
  const inputs = {
    os: [spec.name, spec.clusterName, nodeAddresses(spec)],
    packages: [spec.repository],
    binaries: [spec.name, nodeAddresses(spec), spec.kubernetesVersion, spec.component],
    runtime: [spec.containerManager, spec.registry, spec.sandboxImage, spec.component],
  };
  return `${phase}-${hashOf(inputs[phase])}`;
}
