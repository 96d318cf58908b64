/** A release's revisions, which helm keeps in Secrets. */
import { gunzipSync, gzipSync } from 'node:zlib';
import { keyOf, secrets, type ObjectRef, type Secret } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import { secretValue, type Kube } from '../kubernetes/index.js';

export interface Revision {
  secret: Secret['metadata'];
  number: number;
  /** Such as `deployed`, `failed` or `pending-upgrade`. */
  status: string;
  labels: Record<string, string>;
}

/** The fields of helm's record that slipway reads. The others are kept as they are. */
export interface RevisionRecord {
  manifest?: string;
  hooks?: { manifest: string }[];
  info: { status: string; description?: string };
}

const mostRecordBytes = 64 * 2 ** 20;

/** The newest first. */
export async function listRevisions(kube: Kube, { namespace, name }: ObjectRef): Promise<Revision[]> {
  const found = await kube.list(secrets, { namespace, labelSelector: `owner=helm,name=${name}`, metadataOnly: true });
  return found
    .map(({ metadata: secret, metadata: { labels = {} } }) => ({
      secret,
      number: Number(labels.version),
      status: labels.status ?? 'unknown',
      labels,
    }))
    .toSorted((a, b) => b.number - a.number);
}

export async function readRevision(kube: Kube, { secret }: Revision): Promise<RevisionRecord> {
  const stored = secretValue(await kube.get(secrets, secret), 'release');
  try {
    const packed = Buffer.from(String(stored), 'base64');
    return JSON.parse(gunzipSync(packed, { maxOutputLength: mostRecordBytes }).toString()) as RevisionRecord;
  } catch {
    throw blocked('ReleaseUnreadable', `The Secret ${keyOf(secret)} holds no Helm release`, {
      fix: 'Restore it, or delete it.',
    });
  }
}

/** Lands on the version that was listed, or not at all. */
export async function writeRevision(kube: Kube, { secret }: Revision, record: RevisionRecord): Promise<void> {
  const release = Buffer.from(gzipSync(JSON.stringify(record)).toString('base64')).toString('base64');
  const metadata = { resourceVersion: secret.resourceVersion, labels: { status: record.info.status } };
  await kube.patch(secrets, secret, { metadata, data: { release } }, { metadataOnly: true });
}
