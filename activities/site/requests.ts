/** What the commands `approve` and `replace` do with a Site. */
import { blocked } from '../../api/problem.js';
import { requestAnnotation, sites, type Site } from '../../api/site/index.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { fingerprint } from '../../clients/ssh/host-keys.js';
import { isTearingDown, refOfSite } from './object.js';
import { changeRecord, listRecords, type Request } from './records.js';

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
