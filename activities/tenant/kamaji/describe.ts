import { parseInput } from '../../../api/input.js';
import { keyOf } from '../../../api/kubernetes.js';
import { isProblem, Problem, waiting } from '../../../api/problem.js';
import { tenantAnnotations, type TenantControlPlane } from '../../../api/tenant/kamaji.js';
import { addonNames, addonsSchema, type Addons } from '../../../api/tenant/index.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { parseYaml } from '../../../clients/yaml.js';
import { readKubeconfig } from '../access.js';
import { invalidParameter, parseEndpoint, portOf } from '../network.js';
import type { TenantDescription } from '../source.js';
import { kubeconfigSecretOf } from './state.js';

/** Waits until Kamaji has the API server running. */
export async function describeControlPlane(kube: Kube, plane: TenantControlPlane): Promise<TenantDescription> {
  const state = plane.status?.kubernetesResources?.version?.status;
  const secret = kubeconfigSecretOf(plane);
  if (state !== 'Ready') throw notReady(plane, state ? `is ${state}` : 'has no state yet');
  if (!plane.status?.controlPlaneEndpoint) throw notReady(plane, 'has no status.controlPlaneEndpoint yet');
  if (!secret) throw notReady(plane, 'has no status.kubeconfig.admin.secretName yet');
  const key = plane.metadata.annotations?.[tenantAnnotations.kubeconfigKey] || 'super-admin.conf';
  const parameters = parametersOf(plane);
  const kubeconfig = await readKubeconfig(kube, secret, key).catch((error: unknown) => {
    if (!isProblem(error, 'SecretKeyMissing')) throw error;
    const fix = `Add that key, or name another in the annotation ${tenantAnnotations.kubeconfigKey}.`;
    throw new Problem({ ...error.facts, fix });
  });
  return { ...parameters, kubeconfig };
}

export function parametersOf(plane: TenantControlPlane): Omit<TenantDescription, 'kubeconfig'> {
  const { metadata, spec = {}, status = {} } = plane;
  const { networkProfile: network = {}, controlPlane } = spec;
  const address = parseEndpoint(status.controlPlaneEndpoint ?? '', '6443', 'status.controlPlaneEndpoint');
  const endpoint = controlPlane?.ingress?.hostname || controlPlane?.gateway?.hostname || network.advertiseAddress;
  // Kamaji's CRD always fills in the singular field.
  const ranges = (plural?: string[], singular?: string): string[] =>
    plural?.length ? plural : singular ? singular.split(',') : [];

  const inSpec = addonNames.filter((name) => spec.addons?.[name]);
  const addons = annotatedAddons(plane);
  const owned = ownsPhases(plane);
  for (const name of owned ? inSpec : []) {
    const { imageRepository, imageTag } = spec.addons?.[name] ?? {};
    addons[name] = { imageRepository, imageTag, ...addons[name] };
  }

  return {
    name: metadata.name,
    // During an upgrade the spec is ahead of the API server, and kube-proxy must not be.
    version: status.kubernetesResources?.version?.version,
    endpoint: endpoint ? parseEndpoint(endpoint, portOf(address), 'The endpoint') : address,
    dialAddress: metadata.annotations?.[tenantAnnotations.dialAddress],
    podCidrs: ranges(network.podCidrs, network.podCidr),
    serviceCidrs: ranges(network.serviceCidrs, network.serviceCidr),
    dnsServiceIPs: network.dnsServiceIPs,
    clusterDomain: network.clusterDomain,
    cgroupDriver: spec.kubernetes?.kubelet?.cgroupfs,
    kubeletPatches: spec.kubernetes?.kubelet?.configurationJSONPatches,
    addons,
    kamaji: { address, ...(!owned && { running: { addons: inSpec } }) },
  };
}

function ownsPhases({ metadata }: TenantControlPlane): boolean {
  const value = metadata.annotations?.[tenantAnnotations.ownPhases] ?? 'false';
  if (value === 'true' || value === 'false') return value === 'true';
  throw invalidParameter(
    `The annotation ${tenantAnnotations.ownPhases} is ${JSON.stringify(value)}`,
    'Write "true" or "false".',
  );
}

function annotatedAddons({ metadata }: TenantControlPlane): Addons {
  const what = `The annotation ${tenantAnnotations.addons}`;
  const given = parseYaml(metadata.annotations?.[tenantAnnotations.addons] ?? '', what) ?? {};
  return parseInput(addonsSchema, given, what, 'Write it as {coreDNS: {}, kubeProxy: {}}.');
}

function notReady({ metadata }: TenantControlPlane, why: string): Problem {
  return waiting('ControlPlaneNotReady', `TenantControlPlane ${keyOf(metadata)} ${why}`, {
    fix: "The work starts when Kamaji reports it Ready. If that takes long, see Kamaji's log.",
  });
}
