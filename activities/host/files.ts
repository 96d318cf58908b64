import { posix } from 'node:path';
import { commandFailed, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes } from '../../clients/ssh/upload.js';
import { RECORD } from './record.js';

/** Mirrors each path that we wrote: `<path>.original` is what was there, and `<path>.absent` says that nothing was. */
const REPLACED = `${RECORD}/replaced`;

/** Writes a file of settings in a way that `RESTORE_SETTINGS` can take back. */
export async function installSettings(session: Session, path: string, content: string, mode = '0644'): Promise<void> {
  const note = REPLACED + path;
  const script = sh`
    [ ! -e ${note}.absent ] && [ ! -e ${note}.original ] && [ ! -L ${note}.original ] || exit 0
    mkdir -p ${posix.dirname(note)}
    if [ -e ${path} ] || [ -L ${path} ]; then
      cp -a ${path} ${note}.partial
      mv ${note}.partial ${note}.original
    else
      : >${note}.absent
    fi
    sync ${posix.dirname(note)}`;
  await session.run(`keep a copy of ${path}`, script);
  await uploadBytes(session, content, { path, mode });
}

/** A shell condition: `installSettings` has begun to write this path. */
export function weWrote(path: string): string {
  return sh`{ [ -e ${REPLACED + path}.absent ] || [ -e ${REPLACED + path}.original ]; }`;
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
