/** Programs on the host. It notes the version of each, and the size and time of its files: hashing them would be slow. */
import type { HostSpec } from '../../api/node/host.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import type { Destination } from '../../clients/ssh/upload.js';
import { componentDownload, versionOf, type ComponentId, type Download } from './plan/downloads.js';
import type { Supplies } from './plan/settings.js';
import { RECORD, type HostFacts } from './record.js';

export interface Installation {
  session: Session;
  spec: HostSpec;
  facts: HostFacts;
  /** Puts a verified download on the host. */
  deliver: (download: Download, to: Destination) => Promise<void>;
  supplies: () => Promise<Supplies>;
}

export const PROGRAMS = '/usr/local/bin';
/** Beside the programs in use, so that there is room for them, and a rename puts each in place. */
export const STAGED = `${PROGRAMS}/.slipway-staged`;

const NOTES = `${RECORD}/programs`;
const STAMP = '%a:%s:%Y';

/** Network plugins bring their own copies of the CNI plugins, so those are not watched. */
const places: Record<ComponentId, { files: string[]; unpackIn?: string }> = {
  kubeadm: { files: [`${PROGRAMS}/kubeadm`] },
  kubelet: { files: [`${PROGRAMS}/kubelet`] },
  kubectl: { files: [`${PROGRAMS}/kubectl`] },
  kubecni: { files: [], unpackIn: '/opt/cni/bin' },
  runc: { files: ['/usr/local/sbin/runc'] },
  containerd: { files: [`${PROGRAMS}/containerd`, `${PROGRAMS}/containerd-shim-runc-v2`], unpackIn: '/usr/local' },
  crictl: { files: [`${PROGRAMS}/crictl`], unpackIn: PROGRAMS },
};

export async function installProgram(
  installation: Installation,
  id: ComponentId,
  version = versionOf(id, installation.spec, installation.facts.arch),
): Promise<void> {
  await place(installation, id, version, '');
  await installation.session.run(`note ${id}`, noteProgram(id, version));
}

/** Proves that a program can be had and, where that tells anything, that it runs on this host. */
export async function tryProgram(installation: Installation, id: ComponentId, version: string): Promise<void> {
  const root = `${STAGED}/trial`;
  await place(installation, id, version, root);
  const run = id === 'containerd' || id === 'runc' ? sh`${root + places[id].files[0]} --version` : '';
  await installation.session.run(`run the new ${id}`, sh`trap ${`rm -rf ${root}`} EXIT; ` + run);
}

async function place(installation: Installation, id: ComponentId, version: string, root: string): Promise<void> {
  const { session, spec, facts, deliver } = installation;
  const [download, { files, unpackIn }] = [componentDownload(id, spec, facts.arch, version), places[id]];
  if (!unpackIn) return deliver(download, { path: root + files[0], mode: '0755' });
  const [path, folder] = [`${RECORD}/downloads/${id}.tgz`, root + unpackIn];
  await deliver(download, { path, mode: '0600' });
  const unpack = sh`umask 022; mkdir -p ${folder}; tar -xzf ${path} -C ${folder} --no-same-owner --no-overwrite-dir`;
  await session.within(SLOW_SEC).run(`unpack ${id}`, unpack);
}

/** A script, for when the program is in its place. */
export function noteProgram(id: ComponentId, version: string): string {
  return sh`
    mkdir -p ${NOTES}
    { echo ${version}; for path in ${places[id].files}; do stat -c ${`${STAMP} %n`} "$path"; done; } >${NOTES}/.${id}
    mv -f ${NOTES}/.${id} ${NOTES}/${id}`;
}

/** Prints `program ID VERSION`, and after that the paths of its files that are not as we left them. */
export const READ_PROGRAMS = sh`
  for note in ${NOTES}/*; do
    [ -s "$note" ] || continue
    echo program "\${note##*/}" "$(head -1 "$note")" $(tail -n +2 "$note" | while read -r stamp path; do
      [ "$(stat -c ${STAMP} "$path" 2>/dev/null)" = "$stamp" ] || echo "$path"
    done)
  done`;
