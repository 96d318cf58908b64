/** What a run over a Site would do, for `--dry-run`. It writes nothing and reaches no host. */
import { keyOf, secrets } from '../../api/kubernetes.js';
import { nodeAddresses } from '../../api/node/host.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import { explain, isProblem, type ProblemFacts } from '../../api/problem.js';
import type { Machine, Site } from '../../api/site/index.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { planTenant } from '../tenant/repair.js';
import { checkSite, checkSkew, type IsComing } from './checks.js';
import { describeCluster, inSiteCluster } from './control-plane.js';
import { holdControlPlane } from './hold.js';
import { configMapsOf, refOfSite } from './object.js';
import { listRecords, presentOutcome, type MachineRecord } from './records.js';

export interface Plan {
  plan: string[];
  /** What would stop the run, or hold it up until a person acts. */
  error?: ProblemFacts;
}

interface ClusterPlan extends Plan {
  /** Undefined if the cluster could not be asked. */
  joined?: Map<string, KubeNode>;
}

export async function planSite(site: Site, kube: Kube, isComing: IsComing): Promise<Plan> {
  const { machines = [], catalogs = [], rollout } = site.spec;
  const { plan, error, joined } = await planCluster(site, kube, isComing);
  const records = await listRecords(kube, refOfSite(site));
  const lines = [
    ...plan,
    ...machines.flatMap((machine) =>
      planMachine(site, machine, records.get(machine.name), joined).map((line) => `machine ${machine.name}: ${line}`),
    ),
    ...[...records.keys()]
      .filter((name) => !machines.some((machine) => machine.name === name))
      .map((name) => `machine ${name}: drain and remove${rollout.prune ? '' : ', after `slipway approve`'}`),
    ...configMapsOf(site).map((name) => `manifests: apply those in ConfigMap ${name}`),
    ...catalogs.map(({ name, image }) => `catalog ${name}: publish ${image}`),
    ...(site.status?.catalogs ?? [])
      .filter((row) => !catalogs.some(({ name }) => name === row.name))
      .map(({ name }) => `catalog ${name}: remove`),
  ];
  return { plan: error?.kind === 'blocked' ? [] : lines, error };
}

async function planCluster(site: Site, kube: Kube, isComing: IsComing): Promise<ClusterPlan> {
  const { signal } = new AbortController();
  const ref = refOfSite(site);
  const { controlPlane, kubernetesVersion } = site.spec;
  const { kubeconfigSecret, tenantControlPlane = '' } = controlPlane ?? {};
  const [kind, name] = kubeconfigSecret ? [secrets, kubeconfigSecret.name] : [tenantControlPlanes, tenantControlPlane];
  try {
    await checkSite(kube, site, [], isComing);
    if (!controlPlane) return { plan: [] };
    if (isComing(kind, { ...ref, name }) && !(await kube.get(kind, { ...ref, name })))
      return { plan: [`control plane: make it joinable, once ${kind.kind} ${keyOf({ ...ref, name })} is applied`] };

    const given = await describeCluster(kube, ref, controlPlane);
    const description = kubeconfigSecret ? await holdControlPlane(kube, ref, given, { signal, dryRun: true }) : given;
    const [listed, { gitVersion }] = await inSiteCluster(kube, site, signal, (cluster) =>
      Promise.all([
        cluster.list(nodes),
        cluster.request<{ gitVersion: string }>({ action: "read the control plane's version", path: '/version' }),
      ]),
    );
    if (kubernetesVersion) checkSkew(kubernetesVersion, gitVersion);
    return {
      plan: (await planTenant(description, signal)).map((line) => `control plane: ${line}`),
      joined: new Map(listed.map((node) => [node.metadata.name, node])),
    };
  } catch (error) {
    if (!isProblem(error)) throw error;
    // Every new TenantControlPlane is in this state, and leaves it unaided.
    if (error.facts.reason === 'ControlPlaneNotReady') return { plan: [`wait: ${explain(error.facts)}`] };
    return { plan: [], error: error.facts };
  }
}

function planMachine(
  { spec: { controlPlane, kubernetesVersion } }: Site,
  machine: Machine,
  record: MachineRecord | undefined,
  joined: ClusterPlan['joined'],
): string[] {
  const { name, ssh, boot } = machine;
  const offers =
    boot && boot.image !== record?.facts.bootImage
      ? [`offer ${boot.image} to Server ${boot.server} at its next boot`]
      : [];
  if (!controlPlane) return offers;
  if (!record || presentOutcome(record)?.state !== 'Ready') return [...offers, firstStep(machine, joined?.get(name))];
  const { order } = record;
  if ((kubernetesVersion && kubernetesVersion !== order.kubernetesVersion) || ssh.address !== order.machine.ssh.address)
    return [...offers, 'leave it running, and behind, until `slipway replace`'];
  return joined && !joined.has(name) ? [...offers, 'its Node is gone'] : offers;
}

function firstStep({ ssh: { address }, internalAddress }: Machine, node: KubeNode | undefined): string {
  if (!node) return `provision ${address}`;
  const own = nodeAddresses({ address, internalAddress });
  const known = (node.status?.addresses ?? []).filter(({ type }) => type === 'InternalIP').map((each) => each.address);
  return own.length > 0 && known.length > 0 && !own.some((each) => known.includes(each))
    ? `provision ${address}, although a Node of this name is at ${known.join(', ')}`
    : `adopt ${address}, which has joined already`;
}
