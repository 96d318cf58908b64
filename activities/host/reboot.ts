import { isProblem, waiting } from '../../api/problem.js';
import type { Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { RECORD } from './record.js';

/** Both name the reboot that was asked for last. Only the first outlives it. */
const ASKED = `${RECORD}/reboot`;
const DUE = '/run/slipway/reboot';

/** Reboots the host once for each `id`, and throws until it has come back. */
export async function rebootOnce(session: Session, id: string): Promise<void> {
  const script = sh`
    if ! grep -qsxF ${id} ${ASKED}; then
      mkdir -p -m 700 /run/slipway
      echo ${id} >${DUE}
      echo ${id} >${ASKED}
      sync ${ASKED} ${RECORD}
    fi
    grep -qsxF ${id} ${DUE} || { echo rebooted; exit; }
    [ "$(systemctl is-system-running)" = stopping ] || systemctl --no-block reboot`;
  const answer = await session.run('reboot', script).catch((error: unknown) => {
    if (!isProblem(error, 'ConnectionLost')) throw error;
  });
  if (answer !== 'rebooted') throw waiting('Rebooting', `${session.where} is going down for its reboot`);
}
