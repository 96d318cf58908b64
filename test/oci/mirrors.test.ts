import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { formatReference, parseReference } from '../../clients/oci/index.js';
import { locationsOf, readRegistriesConf } from '../../clients/oci/mirrors.js';
import { makeCertificate } from '../support/certificates.js';
import {
  dockerConfigJson,
  hasDockerRegistry,
  listen,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { newClient, problemOf, tempDir } from './setup.js';

function confWith(text: string | Buffer) {
  const file = join(tempDir(), 'registries.conf');
  writeFileSync(file, text);
  return file;
}

const CONF = `
unqualified-search-registries = ["docker.io"]
[[registry]]
location = "quay.test"
[[registry.mirror]]
location = "all.test/quay/"
[[registry]]
prefix = "quay.test/team"
location = "moved.test/crew"
mirror = [
  { location = "tags.test/t", pull-from-mirror = "tag-only" },
  { location = "digests.test/d", pull-from-mirror = "digest-only" },
]
[[registry]]
prefix = "*.example.test"
blocked = true
mirror-by-digest-only = true
mirror = [{ location = "inside.test" }]
`;
const DIGEST = `sha256:${'a'.repeat(64)}`;

async function placesOf(file: string, image: string) {
  const ref = parseReference(image);
  return locationsOf(await readRegistriesConf(file), ref, ref.digest ? 'digest' : 'tag').map(formatReference);
}

test.for([
  ['quay.test/a:1', ['all.test/quay/a:1', 'quay.test/a:1']],
  ['quay.test/teams/a:1', ['all.test/quay/teams/a:1', 'quay.test/teams/a:1']],
  ['quay.test/team/a:1', ['tags.test/t/a:1', 'moved.test/crew/a:1']],
  [`quay.test/team@${DIGEST}`, [`digests.test/d@${DIGEST}`, `moved.test/crew@${DIGEST}`]],
  ['quay.test:5000/a:1', ['quay.test:5000/a:1']],
  [`a.b.example.test/c@${DIGEST}`, [`inside.test/c@${DIGEST}`]],
  ['example.test/c:1', ['example.test/c:1']],
] as const)('%s is asked for at %j, however the file was saved', async ([image, places]) => {
  for (const text of [CONF, `\uFEFF${CONF.replaceAll('\n', '\r\n')}`, Buffer.from(`\uFEFF${CONF}`, 'utf16le')])
    expect(await placesOf(confWith(text), image)).toEqual(places);
});

test('a drop-in replaces the table with its prefix, and a blocked registry is not asked', async () => {
  const file = confWith(CONF);
  mkdirSync(`${file}.d`);
  writeFileSync(`${file}.d/10-block.conf`, '[[registry]]\nlocation = "quay.test"\nblocked = true');
  writeFileSync(`${file}.d/README`, 'not TOML');
  expect(await problemOf(placesOf(file, 'quay.test/a:1'))).toMatchObject({ reason: 'RegistryBlocked' });
});

test.for([
  ['\n[[registry]\n', 'line 2: not valid TOML: expected end of table'],
  ['```toml\n[[registry]]\n```', 'Remove the Markdown fence on line 1'],
  ['[[registry]]\nlocation =\u00a0"quay.test"', 'Replace the no-break space on line 2'],
  ['[[registry]]\nlocation = "https://quay.test"', 'registry.0.location: must have no scheme'],
  ['[[registry]]\nblocked = true', 'needs a location'],
  ['[registries.block]\nregistries = ["quay.test"]', 'version 1'],
])('%j is refused: %s', async ([text, cause]) => {
  await expect(readRegistriesConf(confWith(text!))).rejects.toThrow(cause);
});

describe('with registries', () => {
  let source: DockerRegistry;
  let mirror: DockerRegistry;
  beforeAll(async () => {
    if (!hasDockerRegistry) return;
    const auth = { kind: 'basic', username: 'me', password: 'secret' } as const;
    [source, mirror] = await Promise.all([startDockerRegistry(), startDockerRegistry({ auth })]);
  });
  beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
  afterAll(() => Promise.all([source?.stop(), mirror?.stop()]));

  const table = (more: string, location = `${mirror.host}/copy`) =>
    `[[registry]]\nlocation = "${source.host}"\n[[registry.mirror]]\nlocation = "${location}"\n${more}`;
  const clientWith = (registriesConf: string) =>
    newClient({ registriesConf, pullSecrets: async () => [dockerConfigJson(mirror.host, 'me', 'secret')] });

  test('a tag-only mirror serves all parts of an image that is named by tag, with its own login', async () => {
    const { digest, layers } = await mirror.pushImage('copy/os:1', { layers: ['content'] });
    const [image, pinned] = [`${source.host}/os:1`, `${source.host}/os@${digest}`];
    const oci = clientWith(confWith(table('pull-from-mirror = "tag-only"\ninsecure = true')));
    source.requests.length = 0;

    expect(await oci.resolveDigest(image)).toBe(digest);
    expect(await oci.namedAs(image).getManifest(pinned)).toMatchObject({ digest });
    expect(readFileSync(await oci.namedAs(image).blobPath(pinned, layers[0]!), 'utf8')).toBe('content');
    expect(source.requests).toEqual([]);
    expect(await problemOf(oci.resolveDigest(pinned))).toMatchObject({ reason: 'ImageNotFound' });
  });

  test('the registry serves what its mirror lacks, and a failure names both', async () => {
    const { image, digest } = await source.pushImage('late:1', { layers: ['late'] });
    const oci = clientWith(confWith(table('')));
    expect(await oci.resolveDigest(image)).toBe(digest);
    expect((await problemOf(oci.resolveDigest(`${source.host}/none:1`))).message).toContain(
      `mirrors tried first: ${mirror.host} (ImageNotFound)`,
    );
  });

  test('only an insecure mirror may have any certificate, and an edit counts at once', async () => {
    const { digest } = await source.pushImage('copy/tls:1', { layers: ['tls'] });
    const tls = await listen(
      createServer(makeCertificate(tempDir(), 'nobody.test'), ({ url, headers }, outgoing) => {
        get(`http://${source.host}${url}`, { headers }, (answer) =>
          answer.pipe(outgoing.writeHead(200, answer.headers)),
        );
      }),
    );
    onTestFinished(tls.close);
    const file = confWith(table('', `${tls.host}/copy`));
    const oci = clientWith(file);
    expect((await problemOf(oci.resolveDigest(`${source.host}/tls:1`))).message).toContain('RegistryUntrusted');
    writeFileSync(file, table('insecure = true', `${tls.host}/copy`));
    expect(await oci.resolveDigest(`${source.host}/tls:1`)).toBe(digest);
  });

  test('a policy that demands a signature of the image, or does not parse, refuses it', async () => {
    const { image, digest } = await source.pushImage('team/signed:1', { layers: ['signed'] });
    const file = confWith('');
    const under = (policy: object | string) => {
      writeFileSync(join(file, '../policy.json'), typeof policy === 'string' ? policy : JSON.stringify(policy));
      return clientWith(file).resolveDigest(image);
    };
    const [any, signed] = [[{ type: 'insecureAcceptAnything' }], [{ type: 'signedBy' }]];
    const scoped = (docker: object) => ({ default: any, transports: { docker } });

    expect(await under(scoped({ [source.host]: signed, [`${source.host}/team`]: any }))).toBe(digest);
    expect(await problemOf(under(scoped({ [source.host]: signed })))).toMatchObject({ reason: 'RefusedByPolicy' });
    expect(await problemOf(under({ default: signed }))).toMatchObject({ reason: 'RefusedByPolicy' });
    expect(await problemOf(under('{'))).toMatchObject({ reason: 'InvalidPolicy' });
  });
});
