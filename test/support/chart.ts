import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { applyManifests, parseManifests, type Kube } from '../../clients/kubernetes/index.js';
import { deployPath } from '../../starters/crds.js';

/** In CI a missing helm fails the tests that need it. */
export const hasHelm = Boolean(process.env.CI) || spawnSync('helm', ['version', '--short']).status === 0;
export const NO_HELM = 'helm is not installed';

/** What the chart demands beside the lifecycles. */
const LEAST_VALUES = {
  image: { repository: 'registry.example.com/slipway' },
  temporal: { address: 'temporal:7233' },
  pxe: { serviceUrl: 'http://192.0.2.1:8082' },
  powervs: { apiKeySecret: 'ibm' },
};

/** Runs helm on the chart, with no cluster and none of the user's settings. */
export async function helm(args: string[], values: object) {
  const sets = [LEAST_VALUES, values].flatMap((each) =>
    Object.entries(each).flatMap(([key, value]) => ['--set-json', `${key}=${JSON.stringify(value)}`]),
  );
  const env = { PATH: process.env.PATH, KUBECONFIG: '/nonexistent', HOME: '/nonexistent' };
  return (await promisify(execFile)('helm', [...args, deployPath('chart'), '--namespace', 'slipway', ...sets], { env }))
    .stdout;
}

export async function renderChart(release: string, values: object) {
  return parseManifests(Buffer.from(await helm(['template', release], values)), 'chart');
}

/** Installs the chart's RBAC, and gives a token of its service account. */
export async function chartToken(kube: Kube, release: string, values: object) {
  const manifests = (await renderChart(release, values)).filter(({ manifest }) =>
    /Role|ServiceAccount/.test(manifest.kind),
  );
  const namespaces = [...new Set(manifests.flatMap(({ manifest }) => manifest.metadata.namespace ?? []))].map(
    (name) => ({
      origin: 'test',
      manifest: { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
    }),
  );
  for await (const _ of applyManifests(kube, [...namespaces, ...manifests], { manager: 'helm' }));
  const { status } = await kube.request<any>({
    action: 'ask for a token',
    method: 'POST',
    path: `/api/v1/namespaces/slipway/serviceaccounts/${release}/token`,
    body: JSON.stringify({ spec: { expirationSeconds: 86_400 } }),
  });
  return status.token as string;
}
