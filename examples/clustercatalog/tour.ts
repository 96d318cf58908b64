import { readFile } from 'node:fs/promises';
import { clusterCatalogs } from '../../api/clustercatalog/index.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

/** It follows the catalog's stop, which has pushed the image. */
export async function showClusterCatalog(tour: Tour): Promise<void> {
  heading('clustercatalog: the same image is served to OLM v1, and answers questions');
  const { host } = tour.stack.registry;
  const manifest = await readFile(examplePath('clustercatalog/cluster-catalog.yaml'), 'utf8');
  await slipway(tour, ['apply', '-f', '-', '--timeout', '5m'], manifest.replaceAll('REGISTRY', host));

  const catalog = await tour.kube.get(clusterCatalogs, { name: 'harbour' });
  const url = `${catalog?.status?.urls?.base}/api/v1/metas?schema=olm.package`;
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  console.log(`$ curl '${url}'\n${await response.text()}`);

  await slipway(tour, ['catalog', 'path', `${host}/examples/harbour:latest`, 'lighthouse', '--from', '1.0.0']);
}
