import { readFile } from 'node:fs/promises';
import { packages } from '../../api/catalog/index.js';
import type { KubeObject } from '../../api/kubernetes.js';
import { pushCatalog } from '../../sandbox/index.js';
import { table } from '../../starters/cli/terminal.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

interface Package extends KubeObject {
  spec: { description: string; channels: { entries: { name: string }[] }[] };
}

export async function showCatalog(tour: Tour): Promise<void> {
  heading('catalog: an operator catalog image becomes Package and BundleMetadata objects');
  const { host } = tour.stack.registry;
  await pushCatalog({ host, repository: 'examples/harbour', tag: 'latest', folder: examplePath('catalog/operators') });
  console.log(`Pushed examples/catalog/operators as ${host}/examples/harbour:latest`);

  const manifest = await readFile(examplePath('catalog/catalog-source.yaml'), 'utf8');
  await slipway(tour, ['apply', '-f', '-', '--timeout', '5m'], manifest.replaceAll('REGISTRY', host));

  const rows = ((await tour.kube.list(packages)) as Package[]).map(({ metadata, spec }) => [
    metadata.name,
    spec.channels.flatMap(({ entries }) => entries.map(({ name }) => name)).join(', '),
    spec.description,
  ]);
  console.log(`\n${table([['PACKAGE', 'BUNDLES', 'DESCRIPTION'], ...rows])}`);
}
