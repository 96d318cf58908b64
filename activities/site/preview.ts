/** What a run over a Site would do, for `--dry-run`. It writes nothing and reaches no host. */
import { keyOf, secrets, type Kind, type KubeObject, type ObjectRef } from '../../api/kubernetes.js';
import { nodeAddresses } from '../../api/node/host.js';
import { explain, isProblem, type ProblemFacts } from '../../api/problem.js';
import { addonName } from '../../api/site/addons.js';
import type { Site } from '../../api/site/index.js';
import { hasPower } from '../../api/site/power.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { Downloads } from '../addons/index.js';
import { readFounding, refuseChanges } from '../control-plane/keys.js';
import { endpointOf } from '../control-plane/settings.js';
import { planTenant } from '../tenant/repair.js';
import { checkSite, type IsComing } from './checks.js';
import { passOverManifests, type ManifestsStep } from './content.js';
import { describeCluster, describeForRepair } from './control-plane.js';
import { hasManifests, refOfSite } from './object.js';
import { dueOn } from './plan/due.js';
import { whereIs } from './machine/state.js';
import { planSite, type MachinePlan } from './plan/planner.js';
import { behindIn, needsUpgrade, type SiteView } from './plan/view.js';
import { problemOfRows } from './rows.js';
import { survey } from './survey.js';

export interface Plan {
  plan: string[];
  /** What would stop the run, or hold it up until a person acts. */
  error?: ProblemFacts;
}

/** What is applied `alongside` the Site counts as stored. */
export async function previewSite(site: Site, kube: Kube, alongside: KubeObject[]): Promise<Plan> {
  const coming = <T extends KubeObject>({ kind }: Kind<T>, ref: ObjectRef): T | undefined =>
    alongside.find((each): each is T => each.kind === kind && keyOf(each.metadata) === keyOf(ref));
  const isComing: IsComing = (kind, ref) => coming(kind, ref) !== undefined;
  const sources: Pick<Kube, 'get'> = { get: async (kind, ref) => coming(kind, ref) ?? kube.get(kind, ref) };
  const { signal } = new AbortController();
  const { catalogs = [] } = site.spec;
  const { plan, error, reached } = await previewControlPlane(site, kube, isComing, signal);
  const found = await survey(kube, site, { signal, hold: reached ? undefined : 'Checks', catalogsWritten: false });
  const manifests: Plan =
    reached && found.cluster && hasManifests(site)
      ? await previewManifests({ kube, site, signal, sources })
      : { plan: (site.spec.manifests ?? []).map((addon) => `${addonName(addon)}: apply`) };
  const lines = [
    ...plan,
    ...previewMachines(found),
    ...manifests.plan,
    ...catalogs.map(({ name, image }) => `catalog ${name}: publish ${image}`),
    ...(site.status?.catalogs ?? [])
      .filter((row) => !catalogs.some(({ name }) => name === row.name))
      .map(({ name }) => `catalog ${name}: remove`),
  ];
  const problem = error ?? (reached ? found.problem : undefined);
  // An add-on that fails stops nothing else, so the rest of the plan stands.
  return { plan: problem?.kind === 'blocked' ? [] : lines, error: problem ?? manifests.error };
}

async function previewControlPlane(
  site: Site,
  kube: Kube,
  isComing: IsComing,
  signal: AbortSignal,
): Promise<Plan & { reached?: boolean }> {
  const ref = refOfSite(site);
  const { controlPlane } = site.spec;
  const { kubeconfigSecret, tenantControlPlane = '' } = controlPlane ?? {};
  const [kind, name] = kubeconfigSecret ? [secrets, kubeconfigSecret.name] : [tenantControlPlanes, tenantControlPlane];
  try {
    await checkSite(kube, site, [], isComing);
    if (!controlPlane) return { plan: [] };
    if (controlPlane.kubeadm) {
      const founding = await readFounding(kube, ref);
      refuseChanges(site, founding);
      return {
        plan: founding.cluster ? [] : [`control plane: start it with kubeadm, at ${endpointOf(site.spec)}`],
        reached: true,
      };
    }
    if (isComing(kind, { ...ref, name }) && !(await kube.get(kind, { ...ref, name })))
      return { plan: [`control plane: make it joinable, once ${kind.kind} ${keyOf({ ...ref, name })} is applied`] };

    const description = await (kubeconfigSecret
      ? describeForRepair(kube, site, { signal, dryRun: true })
      : describeCluster(kube, ref, controlPlane));
    return { plan: (await planTenant(description, signal)).map((line) => `control plane: ${line}`), reached: true };
  } catch (error) {
    if (!isProblem(error)) throw error;
    // Every new TenantControlPlane is in this state, and leaves it unaided.
    if (error.facts.reason === 'ControlPlaneNotReady') return { plan: [`wait: ${explain(error.facts)}`] };
    return { plan: [], error: error.facts };
  }
}

async function previewManifests(step: Pick<ManifestsStep, 'kube' | 'site' | 'signal' | 'sources'>): Promise<Plan> {
  const { changes, rows } = await passOverManifests({ ...step, downloads: new Downloads(), dryRun: true });
  const waits = rows
    .filter(({ state, reason = '' }) => state !== 'Ready' && !['NotReady', 'KindNotServed'].includes(reason))
    .map((row) => `${row.name}: wait: ${explain(row)}`);
  return { plan: [...changes, ...waits], error: problemOfRows(rows.filter(({ state }) => state === 'Failed')) };
}

export function previewMachines(site: SiteView): string[] {
  return planSite(site).machines.flatMap((plan) => {
    const boot = plan.wanted?.boot;
    const isNew = boot && boot.image !== plan.machine?.status?.bootImage;
    const offer = isNew
      ? `offer ${boot.image} to ${boot.server ? `Server ${boot.server}` : 'it'} at its next boot`
      : undefined;
    // An automatic upgrade lets a reboot that was asked for go first, and a member's kubelet follows its API server.
    const isFollowed =
      plan.due?.type === 'Configure'
        ? behindIn(plan, site).includes('kubernetesVersion')
        : plan.due?.type === 'Reboot' && dueOn({ ...plan, request: undefined }, site)?.type === 'Upgrade';
    const later = isFollowed && lineOf({ ...plan, due: { type: 'Upgrade' } }, site);
    return [offer, lineOf(plan, site), later].flatMap((line) => (line ? `machine ${plan.name}: ${line}` : []));
  });
}

function lineOf(plan: MachinePlan, site: SiteView): string | undefined {
  const { due, wanted, node, machine } = plan;
  if (plan.unreadable) return `leave it alone. ${plan.unreadable}`;
  if (plan.progress === 'failed') return 'leave it failed, until `slipway sync`';
  const version = site.cluster?.kubernetesVersion ?? site.site.spec.kubernetesVersion ?? "the control plane's version";
  switch (due?.type) {
    case 'PowerOn':
      return 'switch it on, if it is off';
    case 'Join':
      return `${wanted && hasPower(wanted) ? 'switch it on if it is off, and ' : ''}${firstStep(plan, site)}`;
    case 'Recover':
      return 'provision it again, if it has come back blank';
    case 'Upgrade': {
      const behind = behindIn(plan, site);
      const keepsVersion = behind.includes('hosts') && !behind.includes('kubernetesVersion');
      return keepsVersion ? 'change its host, with a drain if that needs a restart' : `drain and upgrade to ${version}`;
    }
    case 'Configure':
      return `back etcd up, and restart its control plane as ${version} with the Site's configuration`;
    case 'Renew':
      return 'renew its certificates, and restart its control plane';
    case 'Reboot':
      return wanted?.boot && hasPower(wanted) ? 'drain, power-cycle and provision it again' : 'drain and reboot';
    case 'Replace':
      return `${due.abandon ? 'delete its Node' : 'drain, reset'} and provision ${wanted?.ssh.address}`;
    case 'Remove':
      if (machine?.spec.machine.boot?.claim) return 'remove, and delete its claim, which switches it off';
      return machine?.status?.host && !due.abandon ? 'drain and remove' : 'remove, without touching its host';
    case undefined:
  }
  if (!wanted) return plan.progress === 'removed' ? undefined : 'drain and remove, after `slipway approve`';
  const behind = behindIn(plan, site);
  if (behind.includes('address')) return 'leave it running, and behind, until `slipway replace`';
  if (needsUpgrade(plan, site)) return 'leave it running, and behind, until `slipway upgrade`';
  return machine && node === null ? 'its Node is gone' : undefined;
}

function firstStep({ name, wanted, node }: MachinePlan, { machines }: SiteView): string {
  const address = wanted?.ssh.address ?? '';
  const holder = machines.find(
    ({ spec, status }) =>
      spec.machine.name !== name && status?.host && wanted && whereIs(status.host) === whereIs(wanted),
  );
  if (holder) return `provision ${address}, which is refused while that is the host of ${holder.spec.machine.name}`;
  if (!node) return `provision ${address}`;
  const own = nodeAddresses({ address, internalAddress: wanted?.internalAddress });
  const known = (node.status?.addresses ?? []).filter(({ type }) => type === 'InternalIP').map((each) => each.address);
  return own.length > 0 && known.length > 0 && !own.some((each) => known.includes(each))
    ? `provision ${address}, although a Node of this name is at ${known.join(', ')}`
    : `adopt ${address}, which has joined already`;
}
