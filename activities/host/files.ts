import { posix } from 'node:path';
import { hashOf } from '../../clients/hash.js';
import { commandFailed, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes } from '../../clients/ssh/upload.js';
import { RECORD } from './record.js';

/** Mirrors each path that we wrote: `<path>.original` is what was there, and `<path>.absent` says that nothing was. */
const REPLACED = `${RECORD}/replaced`;

/** Mirrors each path that we wrote with a copy of what we wrote. */
export const WRITTEN = `${RECORD}/written`;

/** Writes a file of settings in a way that `RESTORE_SETTINGS` can take back. */
export async function installSettings(
  session: Session,
  path: string,
  content: Buffer | string,
  mode = '0644',
): Promise<void> {
  const incoming = `${RECORD}/incoming/${hashOf(path)}`;
  await uploadBytes(session, content, { path: incoming, mode });
  const note = sh`mkdir -p ${posix.dirname(WRITTEN + path)}; mv -fT ${incoming} ${WRITTEN + path}`;
  await session.run(`write ${path}`, [keepOriginal(path), DEFINE_PUT, sh`put ${incoming} ${path}`, note].join('\n'));
}

/** A script after which `weWrote` holds. */
export function keepOriginal(path: string): string {
  const note = REPLACED + path;
  return sh`
    if [ ! -e ${note}.absent ] && [ ! -e ${note}.original ] && [ ! -L ${note}.original ]; then
      mkdir -p ${posix.dirname(note)}
      if [ -e ${path} ] || [ -L ${path} ]; then
        cp -a ${path} ${note}.partial
        mv ${note}.partial ${note}.original
      else
        : >${note}.absent
      fi
      sync ${posix.dirname(note)}
    fi`;
}

/** The kubelet passes over a manifest whose name begins with a dot. */
const DEFINE_PUT = `put() (
    umask 022
    mkdir -p "\${2%/*}/"
    beside=\${2%/*}/.\${2##*/}.slipway-new
    cp -p "$1" "$beside"
    sync "$1" "$beside"
    mv -fT "$beside" "$2"
  )`;

/** A shell condition: `installSettings` has begun to write this path. */
export function weWrote(path: string): string {
  return sh`{ [ -e ${REPLACED + path}.absent ] || [ -e ${REPLACED + path}.original ]; }`;
}

/** A script that gives a path what we last wrote there. */
export function rewrite(path: string): string {
  return `${DEFINE_PUT}\n${sh`put ${WRITTEN + path} ${path}`}`;
}

/** For after `kubeadm reset`, which empties its folders. */
export const REWRITE_KUBERNETES_FILES = `${DEFINE_PUT}
  find ${WRITTEN}/etc/kubernetes ${WRITTEN}/var/lib/kubelet -type f 2>/dev/null | while read -r copy; do
    put "$copy" "\${copy#${WRITTEN}}"
  done`;

/** A script that gives a path back what it had before we wrote it, and forgets it. */
export function takeBack(path: string): string {
  const note = REPLACED + path;
  return sh`
    [ ! -e ${note}.absent ] || rm -f ${path}
    [ ! -e ${note}.original ] && [ ! -L ${note}.original ] || cp -a --remove-destination ${note}.original ${path}
    rm -f ${WRITTEN + path} ${note}.absent ${note}.original`;
}

export const RESTORE_SETTINGS = sh`
  [ ! -d ${REPLACED} ] || find ${REPLACED} ! -type d -printf '/%P\\n' | while read -r note; do
    case $note in
      *.absent) rm -f "\${note%.absent}" ;;
      *.original) cp -a --remove-destination ${REPLACED}"$note" "\${note%.original}" ;;
    esac
  done`;

/** Changes a file of the host's own. Latin-1 carries any byte through unchanged. */
export async function editFile(session: Session, path: string, edit: (text: string) => string): Promise<void> {
  const { code, stdout, stderr } = await session.attempt(sh`[ ! -e ${path} ] || cat ${path}`);
  if (code !== 0) throw commandFailed(`read ${path}`, session.where, code, stderr);
  const edited = Buffer.from(edit(stdout.toString('latin1')), 'latin1');
  if (edited.equals(stdout)) return;

  // In a container the file can be a mount point, which cannot be renamed over.
  const script = sh`
    target=$(readlink -f ${path})
    edited=$target.slipway-$$
    trap 'rm -f "$edited"' EXIT
    [ ! -e "$target" ] || cp -a "$target" "$edited"
    cat >"$edited"
    [ "$(wc -c <"$edited")" = ${edited.length} ]
    sync "$edited"
    mv -f "$edited" "$target" 2>/dev/null || cat "$edited" >"$target"`;
  await session.run(`edit ${path}`, script, edited);
}
