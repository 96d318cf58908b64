import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { bundles, catalogSources } from '../../api/catalog/index.js';
import { findProgram } from '../../sandbox/index.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import { hasUpstream, NO_UPSTREAM, readUpstreamCatalog, UPSTREAM_CATALOGS } from '../support/upstream.js';
import {
  catalogSource,
  contentOf,
  contentWrites,
  objectsOf,
  removeCatalog,
  upstreamCrds,
  upstreamEntries,
} from './support.js';

const missing = hasUpstream ? !hasDockerRegistry && NO_DOCKER_REGISTRY : NO_UPSTREAM;
const run = (program: string, args: string[], env: object, input = '') => {
  const running = promisify(execFile)(program, args, { env: { ...env } });
  running.child.stdin!.end(input);
  return running;
};

/** What a catalog should become, worked out from its files without any of slipway's code. */
function expectedContent(name: string) {
  const entries = upstreamEntries(name);
  const of = (schema: string) => entries.filter((entry) => entry.schema === schema);
  const by = (key: string) => (a: any, b: any) => (a[key] < b[key] ? -1 : Number(a[key] > b[key]));
  const channelsOf = (pack: string) =>
    of('olm.channel')
      .filter((channel) => channel.package === pack)
      .sort(by('name'))
      .map((channel) => ({
        name: channel.name,
        entries: channel.entries.map((entry: any) =>
          Object.fromEntries(Object.entries<any>(entry).filter(([, value]) => value?.length > 0)),
        ),
      }));
  return {
    packages: Object.fromEntries(
      of('olm.package').map((pack) => [
        pack.name,
        {
          defaultChannel: pack.defaultChannel,
          description: pack.description ?? '',
          icon: Object.fromEntries(
            Object.entries(pack.icon ?? {}).filter(
              ([key, value]) => value && ['base64data', 'mediatype'].includes(key),
            ),
          ),
          channels: channelsOf(pack.name),
        },
      ]),
    ),
    bundles: Object.fromEntries(
      of('olm.bundle').map((bundle) => [
        bundle.name,
        {
          package: bundle.package,
          image: bundle.image,
          properties: bundle.properties.filter(({ type }: any) => type !== 'olm.bundle.object'),
          relatedImages: (bundle.relatedImages ?? [])
            .map((related: any) => ({ name: related.name ?? '', image: related.image }))
            .sort(by('image')),
        },
      ]),
    ),
  };
}

describe.for(['our', "upstream's"])('the real catalogs, on %s CRDs', (crds) => {
  if (missing) return test('are published', ({ skip }) => skip(missing));
  let stack: Stack;
  let registry: DockerRegistry;
  const images: Record<string, string> = {};

  beforeAll(async () => {
    stack = await startStack(crds === 'our' ? { crds: ['catalog'] } : { crdFiles: upstreamCrds() });
    registry = await startDockerRegistry();
    for (const name of Object.keys(UPSTREAM_CATALOGS))
      images[name] = (await registry.pushCatalog(`${name}:1`, readUpstreamCatalog(name))).image;
    await stack.startWorker('catalog', { viaProxy: true });
  });
  afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

  async function expectPublished(catalog: string, sample: string) {
    const content = await contentOf(stack.kube, catalog);
    for (const spec of Object.values<any>(content.bundles)) {
      for (const property of spec.properties)
        property.value = JSON.parse(Buffer.from(property.value, 'base64').toString());
    }
    expect(content).toEqual(expectedContent(sample));
  }

  test.for(Object.entries(UPSTREAM_CATALOGS))(
    '%s is published field for field by slipway apply',
    async ([name, counts]) => {
      const input = JSON.stringify(catalogSource(name, images[name]!));
      const { code, stdout, stderr } = await stack.cli(['apply', '-f', '-', '--json', '--timeout', '150s'], { input });

      expect(code, stderr).toBe(0);
      expect(JSON.parse(stdout)[0].result).toMatchObject({ state: 'Ready', ...counts, skipped: [], warnings: [] });
      await expectPublished(name, name);
      await removeCatalog(stack, name);
      expect(await stack.kube.list(bundles, { metadataOnly: true })).toEqual([]);
    },
  );

  test('kubectl apply publishes gatekeeper 4.19, and 4.22 then updates and prunes', async () => {
    const kubectl = await findProgram('kubectl');
    const apply = (image: string) =>
      run(
        kubectl,
        ['apply', '-f', '-', '--cache-dir', stack.dir],
        stack.env,
        JSON.stringify(catalogSource('gatekeeper', image)),
      );
    await apply(images['gatekeeper-4.19']!);
    await stack.untilState('catalog/gatekeeper', 'Ready');
    await expectPublished('gatekeeper', 'gatekeeper-4.19');

    stack.proxy.clear();
    await apply(images['gatekeeper-4.22']!);
    await stack.untilState('catalog/gatekeeper', 'Ready');

    await expectPublished('gatekeeper', 'gatekeeper-4.22');
    const methods = contentWrites(stack).map(({ method }) => method);
    expect(methods.slice(methods.indexOf('DELETE'))).toEqual(Array(36).fill('DELETE'));
    const { stdout } = await run(kubectl, ['get', 'catalogsources', '--cache-dir', stack.dir], stack.env);
    expect(stdout).toMatch(crds === 'our' ? /gatekeeper +Ready +1 +5 / : /gatekeeper/);
    expect((await stack.kube.get(catalogSources, { name: 'gatekeeper' }))?.status?.latestImagePoll).toMatch(/^\d{4}-/);
  });

  test("another pass, by Temporal's own CLI, writes nothing and downloads no layer", async () => {
    stack.proxy.clear();
    registry.requests.length = 0;
    const args = [
      'workflow',
      'execute',
      '--type',
      'syncCatalog',
      '--task-queue',
      'slipway',
      '--input',
      '{"name":"gatekeeper"}',
      '-o',
      'json',
    ];
    const { stdout } = await run(await findProgram('temporal'), args, {
      PATH: process.env.PATH,
      HOME: stack.dir,
      TEMPORAL_ADDRESS: stack.temporal.address,
    });

    expect(JSON.parse(stdout).result).toMatchObject({ state: 'Ready', bundles: 5, created: 0, updated: 0, pruned: 0 });
    expect(stack.writes()).toEqual([]);
    expect(registry.requests.map(({ kind }) => kind)).toEqual(['manifest']);
  });

  test('two catalogs with the same content both stay whole, and the second keeps its names when the first goes', async () => {
    await stack.apply(catalogSource('twin', images['gatekeeper-4.22']!));
    await stack.untilState('catalog/twin', 'Ready');
    await expectPublished('twin', 'gatekeeper-4.22');
    await expectPublished('gatekeeper', 'gatekeeper-4.22');
    const before = await objectsOf(stack.kube, 'twin');
    expect(before.packages[0].metadata.name).toMatch(/^gatekeeper-operator-product-[0-9a-f]{12}$/);

    await stack.kube.delete(catalogSources, { name: 'gatekeeper' });
    await eventually(async () =>
      expect(await objectsOf(stack.kube, 'gatekeeper')).toEqual({ packages: [], bundles: [] }),
    );
    await stack.kube.delete(bundles, before.bundles[0].metadata);
    await eventually(async () => expect((await objectsOf(stack.kube, 'twin')).bundles).toHaveLength(5));

    await stack.untilState('catalog/twin', 'Ready');
    expect((await objectsOf(stack.kube, 'twin')).packages).toEqual(before.packages);
    await expectPublished('twin', 'gatekeeper-4.22');
  });
});
