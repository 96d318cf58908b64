/** Brings a host's files to its settings. A restart that is due is noted first, so that no kill can lose it. */
import { blocked } from '../../api/problem.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { installSettings, rewrite, takeBack, weWrote } from './files.js';
import { readInventory, type Inventory } from './inventory.js';
import { CONTAINERD_CONFIG, sandboxImageOf } from './plan/containerd.js';
import { CLOSE_FIREWALL, FIREWALL_SERVICE, OPEN_FIREWALL, RELOAD_FIREWALL } from './plan/firewall.js';
import { kubeletFlags } from './plan/kubelet.js';
import {
  fileChanges,
  readersOf,
  SELINUX_CONFIG,
  settingsFor,
  type FileChanges,
  type Service,
} from './plan/settings.js';
import type { Installation } from './programs.js';
import { ask, isFinished, MANAGED, RECORD } from './record.js';

/** Holds a file for each service that has yet to read its new settings. */
export const RESTARTS = `${RECORD}/restart`;
/** kubeadm's choice at the join. A later kubeadm's is no reason to restart containerd. */
export const PAUSE_IMAGE = `${RECORD}/pause-image`;

export interface SettingsPlan extends FileChanges, Pick<Inventory, 'programs'> {
  managed: string[];
  ownsRuntime: boolean;
  /** Due from an earlier attempt. */
  restarts: Service[];
}

/** Changes nothing. `containerdVersion` is one that is about to be installed. */
export async function planSettings(installation: Installation, containerdVersion?: string): Promise<SettingsPlan> {
  const { session, spec, facts } = installation;
  const script = `
    echo managed=$(cat ${MANAGED} 2>/dev/null)
    echo restarts=$(ls ${RESTARTS} 2>/dev/null)
    ! command -v firewall-offline-cmd >/dev/null || echo firewalld=yes
    [ ! -f ${SELINUX_CONFIG} ] || echo "selinux=$(base64 -w0 ${SELINUX_CONFIG})"
    ${weWrote(CONTAINERD_CONFIG)} || exit 0
    echo "containerd=$(/usr/local/bin/containerd --version 2>/dev/null)"
    echo "pause=$(cat ${PAUSE_IMAGE} 2>/dev/null || grep -Eo 'pause:[0-9.]+' ${CONTAINERD_CONFIG} | sed s,^,registry.k8s.io/,)"`;
  const found = await ask(session, 'read the settings', script);
  const major = / v?(\d+)\.\d/.exec(containerdVersion ? ` ${containerdVersion}` : (found.containerd ?? ''))?.[1];
  const sandboxImage = sandboxImageOf(spec, found.pause || 'registry.k8s.io/pause:3.10');
  const all = settingsFor(spec, await installation.supplies(), {
    containerd: major ? { major: Number(major), sandboxImage, inUserNamespace: facts.inUserNamespace } : undefined,
    selinuxConfig: found.selinux && Buffer.from(found.selinux, 'base64').toString(),
    hasFirewalld: 'firewalld' in found,
  });

  const { files, programs, folders } = await readInventory(
    session,
    all.map(({ path }) => path),
  );
  if (folders[0]) {
    throw blocked('InvalidSpec', `${folders[0]} is a folder on ${session.where}`, {
      fix: "Give a file's whole path in hosts.files.",
    });
  }
  // The first release kept no copy, so an edit of its file could not be told. That stays until its settings change.
  const isOld =
    !files.get(CONTAINERD_CONFIG)?.written && isFinished(facts, 'runtime', spec) && spec.registries.length === 0;
  const wanted = all.filter(({ path }) => !(isOld && path === CONTAINERD_CONFIG));
  const words = (list = ''): string[] => list.split(' ').filter(Boolean);
  return {
    ...fileChanges(wanted, words(found.managed), files),
    programs,
    managed: wanted.map(({ path }) => path),
    ownsRuntime: 'containerd' in found,
    restarts: words(found.restarts) as Service[],
  };
}

/** With `overwrite`, what was changed by hand is written again too. */
export function restartsOf(plan: SettingsPlan, overwrite: boolean): Service[] {
  const written = plan.write.map(({ path }) => path).filter((path) => !plan.same.includes(path));
  const paths = [...written, ...plan.takeBack, ...(overwrite ? plan.kept : [])];
  return [...new Set([...plan.restarts, ...paths.flatMap(readersOf)])];
}

export async function writeSettings(
  { session, spec }: Installation,
  plan: SettingsPlan,
  overwrite = false,
): Promise<void> {
  await noteRestarts(session, restartsOf(plan, overwrite));
  const noteManaged = (paths: string[]): Promise<string> =>
    session.run(
      'note the files',
      sh`echo ${paths} >${MANAGED}.new; sync ${MANAGED}.new; mv -f ${MANAGED}.new ${MANAGED}`,
    );
  await noteManaged([...plan.managed, ...plan.takeBack]);
  for (const { path, content, mode } of plan.write) await installSettings(session, path, content, mode);
  for (const path of overwrite ? plan.kept : []) await session.run(`write ${path}`, rewrite(path));

  const closes = plan.takeBack.includes(FIREWALL_SERVICE);
  if (closes) await session.run('close the firewall', CLOSE_FIREWALL);
  for (const path of plan.takeBack) await session.run(`take ${path} back`, takeBack(path));
  if (closes) await session.run('close the firewall', RELOAD_FIREWALL);
  if (plan.takeBack.length > 0) await noteManaged(plan.managed);

  if (plan.managed.includes(FIREWALL_SERVICE)) {
    // A reload can drop the rules of Kubernetes until they are next synced.
    const isNew = plan.write.some(({ path }) => path.startsWith('/etc/firewalld/'));
    const unless = isNew ? '' : 'firewall-cmd --query-service=slipway || ';
    await session.run('open the firewall', `${OPEN_FIREWALL}\n${unless}${RELOAD_FIREWALL}`);
  }
  if (spec.selinux)
    await session.run('make SELinux permissive', '[ "$(getenforce 2>/dev/null)" != Enforcing ] || setenforce 0');
}

export async function noteRestarts(session: Session, services: Service[]): Promise<void> {
  if (services.length > 0)
    await session.run('note the restarts', sh`mkdir -p ${RESTARTS}; cd ${RESTARTS}; touch ${services}; sync .`);
}

/** Containers outlive containerd. A service that does not run yet reads its settings when it starts. */
export async function restartIfDue(session: Session, services: Service[]): Promise<void> {
  const script = sh`
    systemctl daemon-reload
    for name in ${services}; do
      [ -e ${RESTARTS}/$name ] || continue
      ! systemctl cat $name >/dev/null 2>&1 || systemctl try-restart $name
      rm ${RESTARTS}/$name
    done`;
  await session.within(SLOW_SEC).run('restart the services', script);
}

/** A flag that it does not know would keep the kubelet from starting. It reads them all before it prints its version. */
export async function tryKubeletFlags({ session, spec }: Installation, kubelet: string): Promise<void> {
  const flags = kubeletFlags(spec);
  if (flags.length === 0) return;
  const { code, stderr } = await session.attempt(sh`${kubelet} ${flags} --version`);
  if (code === 0) return;
  const flag = /(?:unknown flag: |for \\?"(?:-\w, )?)(--[a-z\d-]+)/.exec(stderr)?.[1] ?? 'one of its flags';
  throw blocked('InvalidSpec', `The kubelet ${spec.kubernetesVersion} refuses ${flag}`, {
    fix: 'Correct hosts.kubeletArgs.',
  });
}
