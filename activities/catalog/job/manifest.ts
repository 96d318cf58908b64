import { catalogSources } from '../../../api/catalog/index.js';
import type { Manifest, OwnerReference } from '../../../api/kubernetes.js';
import type { ContentCache } from '../../../clients/cache.js';
import { hashOf } from '../../../clients/hash.js';
import { canonicalRegistry, parseReference, pinReference } from '../../../clients/oci/index.js';
import type { PinnedCatalog } from '../publish.js';
import type { Proxy } from './credentials.js';

export interface JobSettings {
  namespace: string;
  /** It needs `opm`, and busybox's `sh`, `mkdir`, `gzip`, `sha256sum`, `wc`, `tail`, `head` and `sleep`. opm's own image has them. */
  opmImage: string;
  /** A Secret in that namespace. */
  pullSecret?: string;
  plainHttpRegistries: string[];
  /** Default: none. */
  proxy?: Proxy;
  cache: ContentCache;
}

export const catalogLabel = 'slipway.dev/catalog';
export const specAnnotation = 'slipway.dev/job-spec';
/** Set on a Job that has a Secret of its own. */
export const secretAnnotation = 'slipway.dev/job-secret';
export const containers = { render: 'unpacker', hold: 'holder' };
export const outputPath = '/work/catalog.json.gz';

// A pod's log is no pipe: the kubelet rotates it, and what is left may still parse. So the output goes to a volume,
// and its checksum and length to the pod's status. The image is an argument, never part of the script.
// opm pulls nothing without a signature policy, and its image has none; the digest is what vouches for the content.
const render = `set -eo pipefail
if [ ! -e /etc/containers/policy.json ]; then
  mkdir -p "$HOME/.config/containers"
  echo '{"default":[{"type":"insecureAcceptAnything"}]}' > "$HOME/.config/containers/policy.json"
fi
opm render "$@" | gzip -1 > ${outputPath}
sum=$(sha256sum < ${outputPath})
echo "\${sum%% *} $(wc -c < ${outputPath})" > /dev/termination-log`;

/** A catalog's name may be longer than a label's value. */
export function labelValue(catalog: string): string {
  return hashOf(catalog, 32);
}

/** At most 63 characters, as the name becomes a label. A catalog's name that is cut short is told apart by the hash. */
export function jobName({ name, digest }: Pick<PinnedCatalog, 'name' | 'digest'>): string {
  const stem = name.slice(0, 39).replace(/[.-]+$/, '');
  return `${stem}-image-unpack-${hashOf(stem === name ? digest : [name, digest], 10)}`;
}

export function ownerOfJob({ name, uid }: PinnedCatalog): OwnerReference {
  return { apiVersion: catalogSources.apiVersion, kind: catalogSources.kind, name, uid };
}

export function jobSecretName(catalog: string): string {
  return `slipway-unpack-${labelValue(catalog)}`;
}

/** `secretKeys` are those of the Job's own Secret. */
export function unpackJob(
  catalog: PinnedCatalog,
  { namespace, opmImage, pullSecret, plainHttpRegistries, proxy = {} }: Omit<JobSettings, 'cache'>,
  secretKeys: string[] = [],
): Manifest {
  const ownSecret = jobSecretName(catalog.name);
  const plainHttp = plainHttpRegistries.map(canonicalRegistry).includes(parseReference(catalog.image).registry);
  const container = {
    image: opmImage,
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    resources: { requests: { cpu: '10m', memory: '64Mi' } },
  };
  const work = { name: 'work', mountPath: '/work' };
  const pod = {
    // With OnFailure, a Job that fails loses its pod and so its error.
    restartPolicy: 'Never',
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: 1,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    imagePullSecrets: pullSecret ? [{ name: pullSecret }] : undefined,
    initContainers: [
      {
        ...container,
        name: containers.render,
        command: [
          'sh',
          '-c',
          render,
          'render',
          ...(plainHttp ? ['--use-http'] : []),
          pinReference(catalog.image, catalog.digest),
        ],
        workingDir: '/tmp',
        env: [
          { name: 'HOME', value: '/tmp' },
          ...(pullSecret ? [{ name: 'DOCKER_CONFIG', value: '/pull-secret' }] : []),
          ...Object.entries(proxy).map(([name, value]) =>
            secretKeys.includes(name)
              ? { name, valueFrom: { secretKeyRef: { name: ownSecret, key: name } } }
              : { name, value },
          ),
        ],
        terminationMessagePolicy: 'FallbackToLogsOnError',
        volumeMounts: [
          work,
          { name: 'scratch', mountPath: '/tmp' },
          { name: 'scratch', mountPath: '/var/tmp' },
          ...(pullSecret ? [{ name: 'pull-secret', mountPath: '/pull-secret', readOnly: true }] : []),
        ],
      },
    ],
    // It keeps the volume within reach until the workflow has read it and removes the Job.
    containers: [
      { ...container, name: containers.hold, command: ['sleep', '3600'], volumeMounts: [{ ...work, readOnly: true }] },
    ],
    volumes: [
      { name: 'work', emptyDir: {} },
      { name: 'scratch', emptyDir: {} },
      ...(pullSecret
        ? [
            {
              name: 'pull-secret',
              secret: {
                secretName: secretKeys.includes('.dockerconfigjson') ? ownSecret : pullSecret,
                items: [{ key: '.dockerconfigjson', path: 'config.json' }],
              },
            },
          ]
        : []),
    ],
  };
  // The workflow decides what is worth another attempt.
  const spec = { backoffLimit: 0, activeDeadlineSeconds: 7200, ttlSecondsAfterFinished: 3600, template: { spec: pod } };
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      namespace,
      name: jobName(catalog),
      labels: { [catalogLabel]: labelValue(catalog.name) },
      annotations: {
        [specAnnotation]: hashOf([catalog.uid, spec]),
        ...(secretKeys.length > 0 && { [secretAnnotation]: ownSecret }),
      },
      ownerReferences: [ownerOfJob(catalog)],
    },
    spec,
  };
}
