/** The reader's task for a CatalogSource: the specs of its Package and BundleMetadata objects. */
import { writeFileSync } from 'node:fs';
import { hashOfText } from '../../../clients/hash.js';
import { formatBytes } from '../../../clients/yaml/limits.js';
import { noCatalog, tooLarge, type Reading } from '../content/limits.js';
import type { OpenFile } from '../content/open-file.js';
import type { Source } from '../content/source.js';
import { entriesOf } from '../content/validate.js';
import { capped } from '../lines.js';
import type { Deprecation } from '../marks.js';
import type { Identity } from '../names.js';
import { bundleDeprecations, bundleSpec, packageDeprecation, packageSpec } from '../objects.js';
import { Outline } from '../outline.js';
import { isBase64, warningsOf } from '../rules.js';

/** An object to publish, and where its spec stands in the file. */
export interface Draft {
  identity: Identity;
  hash: string;
  at: number;
  length: number;
}

export interface Drafted {
  packages: Draft[];
  /** `of` is a package's name, and a bundle's after it. */
  deprecations: { of: string[]; marks: Deprecation }[];
  warnings: string[];
}

const MAX_DEPRECATION_BYTES = 16 * 2 ** 20;

/** Each bundle is given as soon as its spec is in the file. */
export async function draft(
  { source, catalogSource, file }: { source: Source; catalogSource: string; file: OpenFile },
  reading: Reading,
  give: (bundle: Draft) => void,
): Promise<Drafted> {
  let size = 0;
  const store = (identity: Identity, spec: object): Draft => {
    const json = Buffer.from(JSON.stringify(spec));
    writeFileSync(file.fd, json);
    size += json.length;
    if (size > 2 * reading.limits.catalogBytes)
      throw tooLarge(`As objects, ${source.name}`, formatBytes(2 * reading.limits.catalogBytes));
    return { identity, hash: hashOfText(json), at: size - json.length, length: json.length };
  };

  const outline = new Outline();
  for await (const entry of entriesOf(source, reading, 'archive')) {
    if (outline.add(entry) && entry.schema === 'olm.bundle')
      give(store({ package: entry.package, name: entry.name }, bundleSpec(catalogSource, entry)));
  }

  const drafted: Drafted = { packages: [], deprecations: [], warnings: capped(warningsOf(outline)) };
  for (const [name, { entry, channels, deprecations }] of outline.packages) {
    for (const [bundle, marks] of bundleDeprecations(deprecations))
      drafted.deprecations.push({ of: [name, bundle], marks });
    if (!entry) continue;
    const icon = entry.icon && isBase64(entry.icon.base64data) ? entry.icon : undefined;
    const spec = packageSpec(catalogSource, { ...entry, icon }, [...channels.values()]);
    drafted.packages.push(store({ package: name, name }, spec));
    if (deprecations) drafted.deprecations.push({ of: [name], marks: packageDeprecation(deprecations) });
  }
  // opm renders an operator's bundle image too, as one olm.bundle. Publishing that would prune the whole catalog.
  if (source.kind === 'render' && drafted.packages.length === 0)
    throw noCatalog(source.name, "it holds no package, so the image is probably one operator's bundle");
  if (JSON.stringify(drafted.deprecations).length > MAX_DEPRECATION_BYTES)
    throw tooLarge(`The text of the deprecations in ${source.name}`, formatBytes(MAX_DEPRECATION_BYTES));
  return drafted;
}
