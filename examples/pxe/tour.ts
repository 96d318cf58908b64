import { readFile } from 'node:fs/promises';
import { layerTypes } from '../../activities/pxe/layers.js';
import { pushImage } from '../../sandbox/index.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

const uuid = '4c4c4544-0042-3510-8052-b4c04f4e4b32';

export async function showPxe(tour: Tour): Promise<void> {
  heading('pxe: a ServerBootConfiguration becomes what a machine needs to boot from the network');
  const { host } = tour.stack.registry;
  const layers = (['kernel', 'initrd', 'squashfs'] as const).map((role) => ({
    mediaType: layerTypes[role][0] ?? '',
    data: Buffer.from(`(a placeholder for the ${role})`),
  }));
  await pushImage({ host, repository: 'examples/os', tag: '1.0', layers });
  console.log(`Pushed ${host}/examples/os:1.0, whose layers are placeholders`);

  const manifests = await readFile(examplePath('pxe/server.yaml'), 'utf8');
  await slipway(tour, ['apply', '-f', '-', '--timeout', '5m'], manifests.replaceAll('REGISTRY', host));

  console.log('\nWhat the machine asks for when it is powered on:');
  const service = tour.stack.env.SLIPWAY_SERVICE_URL;
  const script = await show(`${service}/ipxe/${uuid}`);
  await show(/^kernel (\S+)/m.exec(script)?.[1] ?? '');
  await show(`${service}/ignition/${uuid}`);
}

async function show(url: string): Promise<string> {
  const response = await fetch(url);
  const text = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text}`);
  console.log(`$ curl '${url}'\n${text.trimEnd()}`);
  return text;
}
