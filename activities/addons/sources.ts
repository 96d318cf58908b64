/** What an entry names: its objects, or its chart's values. */
import { configMaps, keyOf } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import { addonName, releaseNameOf, shownUrl, type Addon, type HelmChart } from '../../api/site/addons.js';
import type { NamespacedRef } from '../../api/targets.js';
import { parseManifests, readSecretValue, type Kube, type LocatedManifest } from '../../clients/kubernetes/index.js';
import { parseReference } from '../../clients/oci/index.js';
import { decodeText, parseYaml } from '../../clients/yaml.js';
import { mostBytes, unpack, type Downloads } from './downloads.js';

/** The rules that the CRD's schema leaves out. */
export function checkAddons(addons: Addon[]): void {
  const releases = new Set<string>();
  for (const [index, addon] of addons.entries()) {
    const { helm } = addon;
    const name = addonName(addon);
    const complaint = helm && releases.has(name) ? 'an earlier entry has the same release' : complaintOf(addon);
    if (complaint)
      throw blocked('InvalidInput', `manifests[${index}] is not valid: ${complaint}`, { fix: 'Correct that entry.' });
    releases.add(name);
  }
}

function complaintOf({ url, helm }: Addon): string | undefined {
  const address = url ?? helm?.repo;
  if (address !== undefined && !(/^https?:\/\/[^/@]+(\/|$)/.test(address) && URL.canParse(address)))
    return `${shownUrl(address)} must be an http:// or https:// URL without a login`;
  if (!helm) return undefined;
  const { repo, chart, version } = helm;
  if (chart.startsWith('oci://') === (repo !== undefined))
    return "give either repo with a chart's name, or a chart that begins with oci://";
  if (!repo) parseReference(chart.slice('oci://'.length));
  if (version === undefined && (repo || !/[:@][^/]+$/.test(chart))) return 'the chart needs a version';
  if (version !== undefined && !/^\w[\w.+-]*$/.test(version)) return 'the version must be exact, such as 1.18.0';
  if (!/^(?=.{1,53}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(releaseNameOf(helm)))
    return "the release, which is the chart's name by default, must be at most 53 lower-case letters, digits and dashes";
  return undefined;
}

/** In the order of its keys. */
export async function readConfigMap(kube: Pick<Kube, 'get'>, ref: NamespacedRef): Promise<LocatedManifest[]> {
  const found = await kube.get(configMaps, ref);
  if (!found)
    throw waiting('ReferenceMissing', `The ConfigMap ${keyOf(ref)} does not exist`, {
      fix: 'Create it, or correct the name.',
    });
  // `kubectl create configmap` stores a file that is not UTF-8 as binary data.
  const files = [
    ...Object.entries(found.data ?? {}).map(([key, text]) => [key, Buffer.from(text)] as const),
    ...Object.entries(found.binaryData ?? {}).map(([key, text]) => [key, Buffer.from(text, 'base64')] as const),
  ];
  let room = mostBytes;
  return files
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([key, stored]) => {
      const name = `ConfigMap ${keyOf(ref)}, key ${key}`;
      const bytes = unpack(stored, name, room);
      room -= bytes.length;
      return parseManifests(bytes, name);
    });
}

export async function readUrl(
  downloads: Downloads,
  { url = '', sha256 = '' }: Addon,
  signal: AbortSignal,
): Promise<LocatedManifest[]> {
  return parseManifests(unpack(await downloads.file(url, sha256, signal), shownUrl(url)), shownUrl(url));
}

/** Empty for a chart without a `valuesSecret`. */
export async function readSecretValues(
  kube: Pick<Kube, 'get'>,
  namespace: string,
  { valuesSecret }: HelmChart,
): Promise<object> {
  if (!valuesSecret) return {};
  const { name, key = 'values.yaml' } = valuesSecret;
  const bytes = await readSecretValue(kube, { namespace, name }, key);
  let place = '';
  try {
    const values = parseYaml(decodeText(bytes, key), key) ?? {};
    if (typeof values === 'object' && !Array.isArray(values)) return values;
  } catch (error) {
    // The rest of a parser's complaint may quote the values.
    place = (isProblem(error) && /, line \d+/.exec(error.message)?.[0]) || '';
  }
  throw blocked('InvalidValues', `The Secret ${namespace}/${name}, key ${key}${place}: it is not one YAML mapping`, {
    fix: 'Store what `helm --values` takes.',
  });
}
