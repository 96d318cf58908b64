/** What slipway has put on a host, beside what is there now. It only reads. */
import type { Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { WRITTEN } from './files.js';
import type { FileState } from './plan/settings.js';
import { READ_PROGRAMS } from './programs.js';

export interface Inventory {
  /** By path. */
  files: Map<string, FileState>;
  /** By ID. `changed` are the paths that are not as we left them. */
  programs: Map<string, { version: string; changed: string[] }>;
  /** Those of the paths that were asked for which are folders. */
  folders: string[];
}

/** `more` are paths that we may not have written yet. */
export async function readInventory(session: Session, more: string[] = []): Promise<Inventory> {
  const files = sh`
    state() { [ -f "$1" ] && echo "$(stat -L -c %a "$1"):$(sha256sum <"$1" | cut -c1-64)" || echo -; }
    { find ${WRITTEN} -type f -printf '/%P\\n' 2>/dev/null || true; printf '%s\\n' ${more}; } | sort -u | while read -r path; do
      [ -n "$path" ] || continue
      [ ! -d "$path" ] || echo "folder $path"
      echo "file $path $(state ${WRITTEN}"$path") $(state "$path")"
    done`;
  const found: Inventory = { files: new Map(), programs: new Map(), folders: [] };
  for (const line of (await session.run('compare the files', `${files}\n${READ_PROGRAMS}`)).split('\n')) {
    const [kind, name = '', ...rest] = line.split(' ');
    const [written, present] = rest.map((state) => (state === '-' ? undefined : state));
    if (kind === 'file') found.files.set(name, { written, present });
    if (kind === 'folder') found.folders.push(name);
    if (kind === 'program') found.programs.set(name, { version: rest[0] ?? '', changed: rest.slice(1) });
  }
  return found;
}

/** The paths of the files and programs that are not as slipway left them. */
export async function changedByHand(session: Session): Promise<string[]> {
  const { files, programs } = await readInventory(session);
  return [
    ...[...files].flatMap(([path, { written, present }]) => (written === present ? [] : path)),
    ...[...programs.values()].flatMap(({ changed }) => changed),
  ];
}
