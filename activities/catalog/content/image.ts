import type { FileHandle } from 'node:fs/promises';
import pLimit from 'p-limit';
import { z } from 'zod';
import {
  hostArchitecture,
  pinReference,
  selectPlatform,
  type Descriptor,
  type OciClient,
} from '../../../clients/oci/index.js';
import { formatBytes } from '../../../clients/yaml/limits.js';
import { CATALOG_LIMITS, noCatalog, tooLarge } from './limits.js';
import type { OpenSource } from './source.js';

interface Pull {
  oci: OciClient;
  /** `host/path@digest`. */
  image: string;
  signal: AbortSignal | undefined;
}

interface Layer {
  digest: string;
  file: FileHandle;
}

const CATALOG_LABEL = 'operators.operatorframework.io.index.configs.v1';
const SQLITE_LABEL = 'operators.operatorframework.io.index.database.v1';
const MAX_CONFIG_BYTES = 4 * 2 ** 20;
const MAX_LAYERS = 256;
const PARALLEL_DOWNLOADS = 4;

const imageConfig = z.object({ config: z.object({ Labels: z.record(z.string(), z.string()) }) });

/** Fetches the layers of the catalog image that a spec names `named`, and that has this digest. */
export async function openImage(
  client: OciClient,
  named: string,
  digest: string,
  signal?: AbortSignal,
): Promise<OpenSource> {
  const options = { oci: client.namedAs(named), image: pinReference(named, digest), signal };
  const { oci, image } = options;
  const limits = CATALOG_LIMITS;
  // A catalog is text, so any architecture will do.
  const architectures = [hostArchitecture(), 'amd64', '*'];
  const manifest = await oci.getImageManifest(image, (index) => selectPlatform(index, architectures), signal);
  const folder = await findCatalogFolder(options, manifest.config);
  if (manifest.layers.length > MAX_LAYERS) throw tooLarge(image, `${MAX_LAYERS} layers`);
  if (manifest.layers.reduce((sum, { size }) => sum + size, 0) > limits.unpackedBytes) {
    throw tooLarge(image, formatBytes(limits.unpackedBytes));
  }

  const layers = await openLayers(options, manifest.layers);
  return { source: { kind: 'image', name: image, folder, layers }, close: () => closeLayers(layers) };
}

async function findCatalogFolder({ oci, image, signal }: Pull, config: Descriptor): Promise<string> {
  if (config.size > MAX_CONFIG_BYTES) throw tooLarge(`The config of ${image}`, formatBytes(MAX_CONFIG_BYTES));
  const file = await oci.openBlob(image, config, signal);
  const labels = parseLabels(await file.readFile('utf8').finally(() => file.close()));
  const folder = labels[CATALOG_LABEL];
  if (folder) return folder;
  if (labels[SQLITE_LABEL] === undefined) throw noCatalog(image, `it lacks the label ${CATALOG_LABEL}`);
  throw noCatalog(image, 'it is an old SQLite index', 'Convert it to a file-based catalog with `opm migrate`.');
}

/** An artifact that is no container image may have any bytes for its config. */
function parseLabels(config: string): Record<string, string> {
  try {
    return imageConfig.parse(JSON.parse(config)).config.Labels;
  } catch {
    return {};
  }
}

async function openLayers({ oci, image, signal }: Pull, descriptors: Descriptor[]): Promise<Layer[]> {
  const layers: Layer[] = [];
  const failed = new AbortController();
  const either = signal === undefined ? failed.signal : AbortSignal.any([signal, failed.signal]);
  const download = async (descriptor: Descriptor, index: number): Promise<void> => {
    either.throwIfAborted();
    layers[index] = { digest: descriptor.digest, file: await oci.openBlob(image, descriptor, either) };
  };
  await pLimit(PARALLEL_DOWNLOADS).map(descriptors, (descriptor, index) =>
    download(descriptor, index).catch((error: unknown) => failed.abort(error)),
  );
  if (either.aborted) await closeLayers(layers);
  either.throwIfAborted();
  return layers;
}

async function closeLayers(layers: Layer[]): Promise<void> {
  // After a failure the list has holes, which flatMap skips.
  await Promise.all(layers.flatMap(({ file }) => file.close()));
}
