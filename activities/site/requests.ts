/** What the commands `approve`, `replace` and `apply --dry-run` do with a Site. */
import { nodes } from '../../api/node-objects.js';
import { blocked, explain, isProblem } from '../../api/problem.js';
import { requestAnnotation, sites, type Site } from '../../api/site.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { fingerprint } from '../../clients/ssh/host-keys.js';
import { planTenant } from '../tenant/repair.js';
import { checkSite } from './checks.js';
import { describeCluster, inSiteCluster } from './control-plane.js';
import { configMapsOf, isTearingDown, refOfSite } from './object.js';
import { changeRecord, listRecords, presentOutcome, type Request } from './records.js';

async function ask(kube: Kube, site: Site, requests: [machine: string, request: Request][]): Promise<void> {
  if (requests.length === 0) return;
  const ref = refOfSite(site);
  await forEachAtOnce(requests, 8, ([part, request]) =>
    changeRecord(kube, { site: ref, part }, (record) => ({ request: { ...record.request, ...request } })),
  );
  await kube.patch(sites, ref, { metadata: { annotations: { [requestAnnotation]: new Date().toISOString() } } });
}

/** Approves the removals and host keys that wait, of some machines or of all. Returns what it approved. */
export async function approve(kube: Kube, site: Site, names: string[], abandon: boolean): Promise<string[]> {
  const inSpec = new Set(isTearingDown(site) ? [] : site.spec.machines?.map(({ name }) => name));
  const offered = new Map(site.status?.machines?.map(({ name, offeredHostKey }) => [name, offeredHostKey]));
  const pending = new Map<string, { request: Request; told: string }>();
  for (const name of (await listRecords(kube, refOfSite(site))).keys()) {
    const hostKey = offered.get(name);
    if (!inSpec.has(name))
      pending.set(name, {
        request: { remove: true, ...(abandon && { abandon }) },
        told: abandon ? 'its removal, without touching the host' : 'its removal',
      });
    else if (hostKey && !abandon)
      pending.set(name, { request: { hostKey }, told: `the host key ${fingerprint(hostKey)}` });
  }
  const unknown = names.find((name) => !pending.has(name));
  if (unknown)
    throw blocked('InvalidInput', `Nothing of the machine ${unknown} waits for approval`, {
      fix: "`slipway status` with the Site's ID shows what does.",
    });
  const chosen = [...pending].filter(([name]) => names.length === 0 || names.includes(name));
  await ask(
    kube,
    site,
    chosen.map(([name, { request }]) => [name, request]),
  );
  return chosen.map(([name, { told }]) => `${name}: approved ${told}`);
}

/** Asks for machines to be drained, reset and joined again. Without names: those whose version or address is behind. */
export async function replace(kube: Kube, site: Site, names: string[], abandon: boolean): Promise<string[]> {
  const records = await listRecords(kube, refOfSite(site));
  const outdated = (site.status?.machines ?? [])
    .filter(({ behind }) => behind?.some((aspect) => aspect !== 'bootImage'))
    .map(({ name }) => name);
  const chosen = names.length > 0 ? names : outdated;
  for (const name of chosen) {
    if (!site.spec.machines?.some((machine) => machine.name === name))
      throw blocked('InvalidInput', `The Site has no machine ${name}`, { fix: 'Check the name.' });
    if (!records.has(name))
      throw blocked('InvalidInput', `The machine ${name} has not been provisioned yet, so there is nothing to replace`);
  }
  await ask(
    kube,
    site,
    chosen.map((name) => [name, { replace: true, ...(abandon && { abandon }) }]),
  );
  return chosen.map((name) => `${name}: to be replaced${abandon ? ', without touching the old host' : ''}`);
}

/** What a run over this Site would do, a line each. It writes nothing and reaches no host. */
export async function planSite(site: Site, kube: Kube): Promise<string[]> {
  const { signal } = new AbortController();
  const ref = refOfSite(site);
  const { controlPlane, machines = [], catalogs = [], rollout, kubernetesVersion } = site.spec;
  // What is missing now may be in the same file, so it is part of the plan. What is wrong is an error.
  const waits = (error: unknown): string[] => {
    if (!isProblem(error) || error.facts.kind === 'blocked') throw error;
    return [`wait: ${explain(error.facts)}`];
  };
  const lines: string[] = await checkSite(kube, site, []).then(() => [], waits);
  let joined = new Set<string>();
  if (controlPlane && lines.length === 0) {
    const look = async (): Promise<string[]> => {
      joined = new Set(
        (await inSiteCluster(kube, site, signal, (cluster) => cluster.list(nodes, { metadataOnly: true }))).map(
          ({ metadata }) => metadata.name,
        ),
      );
      return (await planTenant(await describeCluster(kube, ref, controlPlane), signal)).map(
        (line) => `control plane: ${line}`,
      );
    };
    lines.push(...(await look().catch(waits)));
  }

  const records = await listRecords(kube, ref);
  for (const { name, ssh, boot } of machines) {
    const record = records.get(name);
    const has = record?.order;
    if (boot && boot.image !== record?.facts.bootImage)
      lines.push(`machine ${name}: offer ${boot.image} to Server ${boot.server} at its next boot`);
    if (!controlPlane) continue;
    if (!record || presentOutcome(record)?.state !== 'Ready') lines.push(`machine ${name}: provision ${ssh.address}`);
    else if (
      (kubernetesVersion && kubernetesVersion !== has?.kubernetesVersion) ||
      ssh.address !== has?.machine.ssh.address
    ) {
      lines.push(`machine ${name}: leave it running, and behind, until \`slipway replace\``);
    } else if (joined.size > 0 && !joined.has(name)) lines.push(`machine ${name}: its Node is gone`);
  }
  for (const name of records.keys()) {
    if (!machines.some((machine) => machine.name === name))
      lines.push(`machine ${name}: drain and remove${rollout.prune ? '' : ', after `slipway approve`'}`);
  }
  return [
    ...lines,
    ...configMapsOf(site).map((name) => `manifests: apply those in ConfigMap ${name}`),
    ...catalogs.map(({ name, image }) => `catalog ${name}: publish ${image}`),
    ...(site.status?.catalogs ?? [])
      .filter((row) => !catalogs.some(({ name }) => name === row.name))
      .map(({ name }) => `catalog ${name}: remove`),
  ];
}
