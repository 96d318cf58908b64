import {
  bundles,
  catalogSources,
  packages,
  type Catalog,
  type CatalogWrites,
  type Publication,
} from '../../api/catalog/index.js';
import { isProblem } from '../../api/problem.js';
import { shorten } from '../../api/runs.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { CatalogEntry } from './content/entries.js';
import type { Identity } from './names.js';
import { bundleDeprecation, bundleSpec, fingerprintOf, ownerOf, packageDeprecation, packageSpec } from './objects.js';
import { detached, Outline } from './outline.js';
import { isBase64, warningsOf } from './rules.js';
import { Shelf, writesAtOnce, writesAtOnceAfter } from './shelf.js';
import { outcomeOn, stillCurrent } from './source.js';

export type PinnedCatalog = Catalog & { digest: string };

export interface Publishing {
  kube: Kube;
  catalog: PinnedCatalog;
  /** Reads the catalog from its start. It may be called twice. */
  read(this: void): AsyncIterable<CatalogEntry>;
  note(this: void, text: string): void;
}

/**
 * Makes the cluster hold this version of the catalog. Bundles are written before the packages that list them and
 * pruned after them, and a catalog that cannot be read to its end changes nothing.
 */
export async function publish({
  kube,
  catalog,
  read,
  note,
}: Publishing): Promise<{ publication: Publication; writes: CatalogWrites }> {
  const [packageShelf, bundleShelf] = await Promise.all([
    Shelf.open(kube, packages, catalog),
    Shelf.open(kube, bundles, catalog),
  ]);
  const source = stillCurrent(await kube.get(catalogSources, catalog), catalog);
  await packageShelf.clearPredecessors();
  await bundleShelf.clearPredecessors();

  // A first version is written as it is parsed, and taken back if it proves broken. A later one is read through first.
  const isFirst = packageShelf.owned.length === 0 && !outcomeOn(source)?.published;
  if (!isFirst) {
    note('Checking the catalog');
    for await (const _ of read());
  }

  const outline = new Outline();
  const skipped: string[] = [];
  const put = (shelf: Shelf, noun: string, identity: Identity, spec: object): Promise<void> =>
    shelf.put(identity, spec).catch((error: unknown) => {
      if (!isProblem(error, 'TooLarge', 'Invalid')) throw error;
      skipped.push(`${noun} ${identity.name}: ${error.facts.message.replace(/^Cannot [^:]+: /, '')}`);
    });

  try {
    let count = 0;
    const most = (): number => writesAtOnceAfter(bundleShelf.writes.created + bundleShelf.writes.updated);
    await forEachAtOnce(bundlesOf(read(), outline, catalog.name), most, async ({ identity, spec }) => {
      await put(bundleShelf, 'bundle', identity, spec);
      note(`${++count} bundles so far`);
    });
  } catch (error) {
    if (isFirst && isProblem(error) && error.facts.kind === 'blocked') await bundleShelf.clear();
    throw error;
  }

  note('Writing packages');
  await forEachAtOnce(outline.packages, writesAtOnce, async ([name, { entry, channels }]) => {
    if (!entry) return;
    const icon = entry.icon && isBase64(entry.icon.base64data) ? entry.icon : undefined;
    await put(
      packageShelf,
      'package',
      { package: name, name },
      packageSpec(catalog.name, { ...entry, icon }, [...channels.values()]),
    );
  });
  await bundleShelf.deprecate((bundle) =>
    bundleDeprecation(outline.packages.get(bundle.package)?.deprecations, bundle.name),
  );
  await packageShelf.deprecate(({ name }) => packageDeprecation(outline.packages.get(name)?.deprecations));

  note('Pruning');
  stillCurrent(await kube.get(catalogSources, catalog), catalog);
  await packageShelf.prune();
  await bundleShelf.prune();

  const sum = (key: keyof CatalogWrites): number => packageShelf.writes[key] + bundleShelf.writes[key];
  return {
    publication: {
      digest: catalog.digest,
      packages: packageShelf.owned.length,
      bundles: bundleShelf.owned.length,
      fingerprint: fingerprintOf([...packageShelf.owned, ...bundleShelf.owned]),
      skipped: capped(skipped.toSorted()),
      warnings: capped(warningsOf(outline)),
    },
    writes: { created: sum('created'), updated: sum('updated'), pruned: sum('pruned') },
  };
}

/** The recorded publication, if it is of this digest and its objects are untouched. */
export async function findPublication(kube: Kube, catalog: PinnedCatalog): Promise<Publication | undefined> {
  const published = outcomeOn(stillCurrent(await kube.get(catalogSources, catalog), catalog))?.published;
  if (published?.digest !== catalog.digest) return undefined;
  const lists = await Promise.all([packages, bundles].map((kind) => kube.list(kind, { metadataOnly: true })));
  const owned = lists.flat().filter((object) => ownerOf(object)?.uid === catalog.uid);
  return fingerprintOf(owned) === published.fingerprint ? published : undefined;
}

/** Deletes the objects of a CatalogSource that is gone or going, as the garbage collector would. Returns their number. */
export async function unpublish(kube: Kube, name: string): Promise<number> {
  let removed = 0;
  for (const kind of [packages, bundles]) {
    const objects = (await kube.list(kind, { metadataOnly: true })).filter((object) => ownerOf(object)?.name === name);
    // Read after the list, so that the objects of a CatalogSource that was made anew meanwhile are safe.
    const { uid, deletionTimestamp, finalizers } = (await kube.get(catalogSources, { name }))?.metadata ?? {};
    const kept = !deletionTimestamp || finalizers?.includes('orphan') ? uid : undefined;
    const doomed = objects.filter((object) => ownerOf(object)?.uid !== kept);
    await forEachAtOnce(doomed, writesAtOnce, ({ metadata }) => kube.delete(kind, metadata, { uid: metadata.uid }));
    removed += doomed.length;
  }
  return removed;
}

/** Only what is written waits for the API server: the documents, which may be far larger, are freed. */
async function* bundlesOf(
  entries: AsyncIterable<CatalogEntry>,
  outline: Outline,
  catalogSource: string,
): AsyncGenerator<{ identity: Identity; spec: object }> {
  for await (const entry of entries) {
    if (!outline.add(entry) || entry.schema !== 'olm.bundle') continue;
    yield { identity: detached({ package: entry.package, name: entry.name }), spec: bundleSpec(catalogSource, entry) };
  }
}

/** Lists go into an annotation and Temporal's history, and both are bounded. */
function capped(lines: string[], most = 20): string[] {
  const shown = lines.slice(0, most).map((line) => shorten(line, 400));
  return lines.length > most ? [...shown, `and ${lines.length - most} more`] : shown;
}
