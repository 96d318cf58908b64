import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { posix } from 'node:path';
import { fault } from '../../api/problem.js';
import { commandFailed, QUICK_SEC, type Input, type Session } from './session.js';
import { sh } from './shell.js';

export interface LocalFile {
  path: string;
  /** How many bytes to leave out at its start. */
  start?: number;
  /** In hex. */
  sha256: string;
}

export interface Destination {
  path: string;
  /** In octal, such as `0644`. */
  mode: string;
}

const DAMAGED = 65;
const SLOWEST_BYTES_PER_SEC = 32_000;

/** OpenSSL uses the processor's SHA instructions, which many builds of sha256sum do not. */
const DEFINE_DIGEST = `digest() {
  if command -v openssl >/dev/null; then openssl dgst -sha256 -r; else sha256sum; fi | cut -c1-64
}
`;

/** Sends a file unless the host has it already. Returns whether it was sent. */
export async function uploadFile(
  session: Session,
  file: LocalFile,
  to: Destination,
  onProgress?: (sent: number, size: number) => void,
): Promise<boolean> {
  if (await hasFile(session, file.sha256, to)) return false;
  const { size } = await stat(file.path);
  const bytes = createReadStream(file.path, { start: file.start, highWaterMark: 1 << 20 });
  const teller = setInterval(() => onProgress?.(bytes.bytesRead, size - (file.start ?? 0)), 500);
  await send(session.within(QUICK_SEC + Math.ceil(size / SLOWEST_BYTES_PER_SEC)), bytes, file.sha256, to).finally(() =>
    clearInterval(teller),
  );
  return true;
}

export async function uploadBytes(session: Session, bytes: Buffer | string, to: Destination): Promise<void> {
  await send(session, bytes, createHash('sha256').update(bytes).digest('hex'), to);
}

export async function hasFile(session: Session, sha256: string, { path, mode }: Destination): Promise<boolean> {
  const check = sh`[ -n "$(find ${path} -prune -type f -perm ${mode})" ] && [ "$(digest <${path})" = ${sha256} ]`;
  return (await session.attempt(DEFINE_DIGEST + check)).code === 0;
}

/** A lost connection looks like a clean end of input, so the file gets its name only after its hash has matched. */
async function send(session: Session, content: Input, sha256: string, { path, mode }: Destination): Promise<void> {
  const partial = posix.join(posix.dirname(path), `.${posix.basename(path)}.slipway-`);
  const script = sh`
    umask 022
    mkdir -p ${posix.dirname(path)}
    rm -f ${partial}*
    partial=$(mktemp ${partial}XXXXXX)
    trap 'rm -f "$partial"' EXIT
    trap 'exit 1' HUP PIPE TERM
    received=$({ tee "$partial" || echo not written; } | digest)
    [ "$received" = ${sha256} ] || exit ${DAMAGED}
    chmod ${mode} "$partial"
    mv -fT "$partial" ${path}`;

  const { code, stderr } = await session.attempt(DEFINE_DIGEST + script, content);
  if (code === DAMAGED && !stderr.includes('tee:')) {
    throw fault('UploadDamaged', `${path} reached ${session.where} with the wrong SHA-256, and was discarded`);
  }
  if (code !== 0) throw commandFailed(`write ${path}`, session.where, code, stderr);
}
