import { readdirSync } from 'node:fs';
import yaml from 'js-yaml';
import { bundles, catalogSources, packages } from '../../api/catalog/index.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Stack } from '../support/stack.js';
import { readUpstreamCatalog, upstream } from '../support/upstream.js';

export function catalogSource(name: string, image: string, spec: object = {}) {
  return { apiVersion: catalogSources.apiVersion, kind: 'CatalogSource', metadata: { name }, spec: { image, ...spec } };
}

export function upstreamCrds() {
  const names = readdirSync(upstream('catalog/crds')).filter((name) => name.startsWith('core.catalogd.io'));
  return names.map((name) => upstream('catalog/crds', name));
}

/** A real catalog's entries, read without any of slipway's code. */
export function upstreamEntries(name: string): any[] {
  return Object.entries(readUpstreamCatalog(name)).flatMap(([path, bytes]) =>
    path.endsWith('.json')
      ? JSON.parse(`[${String(bytes).replace(/^}\s*\n{/gm, '},{')}]`)
      : yaml.loadAll(String(bytes), null, { schema: yaml.CORE_SCHEMA, json: true }).filter(Boolean),
  );
}

export function bundleEntry(pack: string, version: string, more: object = {}) {
  const properties = [{ type: 'olm.package', value: { packageName: pack, version } }];
  return {
    schema: 'olm.bundle',
    package: pack,
    name: `${pack}.v${version}`,
    image: `example.com/${pack}:v1`,
    properties,
    ...more,
  };
}

/** A valid package with one channel, in which each version replaces the one before. */
export function packageEntries(pack: string, versions: string[]) {
  const entries = versions.map((version, index) => ({
    name: `${pack}.v${version}`,
    replaces: index > 0 ? `${pack}.v${versions[index - 1]}` : undefined,
  }));
  return [
    { schema: 'olm.package', name: pack, defaultChannel: 'stable' },
    { schema: 'olm.channel', package: pack, name: 'stable', entries },
    ...versions.map((version) => bundleEntry(pack, version)),
  ];
}

export function versions(count: number) {
  return Array.from({ length: count }, (_, index) => `1.${index}.0`);
}

export function catalogFiles(...entries: object[]) {
  return { 'catalog.json': entries.map((entry) => JSON.stringify(entry)).join('\n') };
}

/** The whole objects that a catalog has published. */
export async function objectsOf(kube: Kube, catalog: string) {
  const mine = (objects: any[]) => objects.filter(({ spec }) => spec.catalogSource === catalog);
  return { packages: mine(await kube.list(packages)), bundles: mine(await kube.list(bundles)) };
}

/** Their specs by true name, without what differs between two catalogs of the same content. */
export async function contentOf(kube: Kube, catalog: string) {
  const byName = (objects: any[]) =>
    Object.fromEntries(
      objects.map(({ metadata, spec }) => [
        metadata.annotations['slipway.dev/name'],
        { ...spec, catalogSource: undefined },
      ]),
    );
  const objects = await objectsOf(kube, catalog);
  return { packages: byName(objects.packages), bundles: byName(objects.bundles) };
}

export function contentWrites(stack: Stack) {
  return stack.writes().filter(({ path }) => /\/(packages|bundlemetadata)/.test(path));
}

export async function removeCatalog(stack: Stack, name: string) {
  await stack.kube.delete(catalogSources, { name });
  await stack.slipway.execute('syncCatalog', { name });
}

export async function readyCondition(kube: Kube, name: string) {
  return (await kube.get(catalogSources, { name }))?.status?.conditions?.find(({ type }) => type === 'Ready');
}

/** The messages of an object's Events. */
export async function eventsOf(kube: Kube, name: string) {
  const kind = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };
  return (await kube.list(kind, { fieldSelector: `involvedObject.name=${name}` })).map(({ message }: any) => message);
}
