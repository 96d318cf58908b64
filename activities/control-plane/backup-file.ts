/** A backup is one line of JSON with the cluster's keys, and then etcd's snapshot, which ends in its own SHA-256. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { blocked, fault } from '../../api/problem.js';

const pair = z.object({ cert: z.string(), key: z.string() });

const headerSchema = z.object({
  slipwayBackup: z.literal(1),
  site: z.string(),
  taken: z.string(),
  /** The UID of the namespace `kube-system`. */
  cluster: z.string(),
  version: z.string().regex(/^v?\d+\.\d+\.\d+[\w.+-]*$/),
  /** From `fingerprintsOf`. */
  settings: z.record(z.string(), z.string()),
  /** For whoever has lost the Site's file. */
  controlPlane: z.record(z.string(), z.unknown()),
  keys: z.object({ ca: pair, etcd: pair, proxy: pair, sa: pair }),
});

export type BackupHeader = z.infer<typeof headerSchema>;

export interface BackupFile extends BackupHeader {
  path: string;
  /** Where the snapshot begins. */
  offset: number;
  /** Of the snapshot. */
  sha256: string;
}

const MAX_HEADER_BYTES = 1 << 20;
const HASH_BYTES = 32;

/** Hands a snapshot on, and throws at its end unless it is whole. */
export async function* checked(snapshot: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let tail = Buffer.alloc(0);
  for await (const chunk of snapshot) {
    const both = Buffer.concat([tail, chunk]);
    hash.update(both.subarray(0, -HASH_BYTES));
    tail = both.subarray(-HASH_BYTES);
    yield chunk;
  }
  if (!hash.digest().equals(tail)) throw fault('SnapshotDamaged', "etcd's snapshot is cut short or damaged");
}

/** Reads all of it, so that a damaged one is refused before anything is changed. */
export async function readBackup(path: string): Promise<BackupFile> {
  const refuse = (why: string): Error =>
    blocked('InvalidInput', `${path} ${why}`, { fix: 'Give a file that `slipway backup` wrote, or one from a host.' });
  const start = await buffer(createReadStream(path, { end: MAX_HEADER_BYTES })).catch((error: NodeJS.ErrnoException) =>
    Promise.reject(refuse(`cannot be read (${error.code})`)),
  );
  const offset = start.indexOf('\n') + 1;
  let header: BackupHeader;
  try {
    header = headerSchema.parse(JSON.parse(start.subarray(0, offset).toString()));
  } catch {
    throw refuse("is not a backup of slipway's");
  }
  const hash = createHash('sha256');
  try {
    for await (const chunk of checked(createReadStream(path, { start: offset }))) hash.update(chunk);
  } catch {
    throw refuse('is cut short or damaged');
  }
  return { ...header, path, offset, sha256: hash.digest('hex') };
}
