/** Keeps a Site's workers as an inventory lists them: `node from-inventory.js inventory.json [--delete]`. */
import { readFile } from 'node:fs/promises';
import { Problem, Slipway, type SiteManifest } from 'slipway';

interface Inventory {
  name: string;
  kubernetesVersion: string;
  kubeconfigSecret: string;
  sshSecret: string;
  /** Where Kubernetes' programs come from. Default: their makers. */
  mirror?: string;
  hosts: { name: string; address: string; rack: string; gpu?: boolean }[];
}

function siteOf({ name, kubernetesVersion, kubeconfigSecret, sshSecret, mirror, hosts }: Inventory): SiteManifest {
  return {
    apiVersion: 'slipway.dev/v1alpha1',
    kind: 'Site',
    metadata: { namespace: 'default', name },
    spec: {
      kubernetesVersion,
      controlPlane: { kubeconfigSecret: { name: kubeconfigSecret } },
      ssh: { secret: sshSecret },
      hosts: { component: { host: mirror } },
      pools: { gpu: { taints: [{ key: 'gpu', effect: 'NoSchedule' }] } },
      machines: hosts.map((host) => ({
        name: host.name,
        ssh: { address: host.address },
        labels: { rack: host.rack },
        pool: host.gpu ? 'gpu' : undefined,
      })),
      rollout: { maxUnavailable: '25%' },
      deletionPolicy: 'Delete',
    },
  };
}

async function bringUp(slipway: Slipway, site: SiteManifest): Promise<void> {
  const id = `site/default/${site.metadata.name}`;
  for (const { diff } of await slipway.diff(site)) console.log(diff);
  await slipway.apply(site);
  for await (const { state, message } of slipway.watch(id)) {
    console.log(`${state}: ${message}`);
    if (['Ready', 'Failed', 'Paused'].includes(state)) break;
  }
  // A new version leaves the machines running until an upgrade is asked for.
  const { lines } = await slipway.upgrade(id);
  console.log(lines.join('\n'));
  await slipway.wait(id, { timeoutMs: 3_600_000 });
}

const [file = 'inventory.json', flag] = process.argv.slice(2);
const site = siteOf(JSON.parse(await readFile(file, 'utf8')) as Inventory);
const slipway = new Slipway();
try {
  if (flag === '--delete') console.log('Deleted:', ...(await slipway.delete(site)));
  else await bringUp(slipway, site);
} catch (error) {
  if (!(error instanceof Problem)) throw error;
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await slipway.close();
}
