/** A Site with a chart and a pruned URL. Its cluster is the management cluster, so helm meets that one's faults too. */
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { configMaps, secrets } from '../../api/kubernetes.js';
import { configMap, startWeb, webChart, yamlOf } from '../addons/support.js';
import { ref, secret, siteManifest } from '../site/sites.js';
import type { Workload } from './workload.js';
import type { ChaosWorld } from './world.js';

const PASSWORD = 'MARKER-chart-password';
const ID = 'site/default/addons';

export async function addons({ stack, journal, owned, links, harm }: ChaosWorld): Promise<Workload> {
  const { kube } = stack;
  const web = await owned(startWeb());
  const charts = [await web.chart('web', '1.0.0', webChart), await web.chart('web', '2.0.0', webChart)];
  const wanted = { chart: charts[0]!, edition: 0 };
  const labels = { addon: 'editions' };
  const apply = () => {
    const { chart, edition } = wanted;
    const file = web.file(`${edition}.yaml`, yamlOf(configMap({ name: `edition-${edition}`, labels })));
    const helm = { ...chart, values: { greeting: `hello ${edition}` }, valuesSecret: { name: 'values' } };
    const manifests = [{ helm }, { ...file, prune: true }];
    return stack.apply(siteManifest('addons', { controlPlane: { kubeconfigSecret: { name: 'own' } }, manifests }));
  };
  const kubeconfig = readFileSync(stack.proxy.kubeconfig, 'utf8');
  await stack.apply(
    secret('own', { value: kubeconfig.replace(stack.proxy.url, `https://127.0.0.1:${links.Kubernetes.port}`) }),
    secret('values', { 'values.yaml': `password: ${PASSWORD}` }),
  );
  // It looks like what is pruned.
  await harm.plantObject(kube, configMaps, { metadata: { name: 'edition-theirs', labels } });
  await apply();

  return {
    secrets: () => ({ "chart's password": PASSWORD }),
    async edit({ pick }) {
      const chart = pick([undefined, ...charts]);
      if (!chart) await journal.until('a deletion', () => kube.delete(configMaps, ref('web')));
      Object.assign(wanted, { chart: chart ?? wanted.chart, edition: wanted.edition + 1 });
      await journal.until('an edit', apply);
      return `${chart ? '' : "delete the chart's ConfigMap, and "}ask for edition ${wanted.edition} of ${ID}`;
    },
    async check() {
      const { chart, edition } = wanted;
      const editions = await kube.list(configMaps, { labelSelector: 'addon=editions' });
      const revisions = await kube.list(secrets, { labelSelector: 'owner=helm,name=web,status=deployed' });
      expect(
        {
          editions: editions.map(({ metadata }) => metadata.name),
          chart: (await kube.get(configMaps, ref('web')))?.data,
          deployed: revisions.length,
        },
        'the add-ons',
      ).toEqual({
        editions: [`edition-${edition}`, 'edition-theirs'],
        chart: { greeting: `hello ${edition}`, version: chart.version },
        deployed: 1,
      });
    },
  };
}
