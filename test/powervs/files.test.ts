import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { parseYaml } from '../../clients/yaml.js';
import { readInstallation } from '../../starters/cli/powervs-files.js';
import { requestOf, type Verb } from '../../starters/cli/powervs-run.js';
import { SSH_KEY } from './setup.js';

const example = (name: string) => readFileSync(new URL(`../../examples/powervs/${name}`, import.meta.url), 'utf8');
const [config, metadata] = [example('install-config.yaml'), example('metadata.json')];
const PULL_SECRET = 'bm90OnJlYWw';
const root = mkdtempSync(join(tmpdir(), 'slipway-files-'));
afterAll(() => rmSync(root, { recursive: true }));

async function inputFrom(files: Record<string, string | Buffer | undefined>, verb: Verb = 'provision') {
  const dir = mkdtempSync(join(root, 'install-'));
  for (const [name, content] of Object.entries({
    'install-config.yaml': config,
    'metadata.json': metadata,
    ...files,
  })) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    if (content !== undefined) writeFileSync(join(dir, name), content);
  }
  return requestOf(verb, await readInstallation({ dir }), {}).input;
}
const withConfig = (text: string) => inputFrom({ 'install-config.yaml': text });

test('takes the few fields that are needed, and not the pull secret', async () => {
  const input = await inputFrom({});
  expect(input).toMatchObject({
    infraID: 'harbour-x7k2p',
    clusterName: 'harbour',
    baseDomain: 'example.com',
    zone: 'dal10',
    sshKey: SSH_KEY,
  });
  expect(JSON.stringify(input)).not.toContain(PULL_SECRET);
});

test.for<[string, (text: string) => string | Buffer]>([
  ['a byte-order mark', (text) => `\uFEFF${text}`],
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['UTF-16', (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['UTF-16 big-endian', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['no last newline', (text) => text.trimEnd()],
  ['trailing blanks', (text) => text.replaceAll('\n', '  \n')],
  ['empty documents', (text) => (text.startsWith('{') ? text : `---\n# mine\n---\n${text}---\n`)],
  ['keys in another case', (text) => text.replace('sshKey', 'sshkey').replace('infraID', 'InfraId')],
  ['a domain in capitals with its dot', (text) => text.replace(/example\.com(?=\n|",)/, 'Example.COM.')],
  ['defaults left out', (text) => text.replace(/.*(replicas|publish):.*\n/g, '')],
])('both files saved with %s give the same input', async ([, save]) => {
  expect(await inputFrom({ 'install-config.yaml': save(config), 'metadata.json': save(metadata) })).toEqual(
    await inputFrom({}),
  );
});

test('metadata.json alone can name the VPC', async () => {
  const named = JSON.parse(metadata);
  Object.assign(named.powervs, {
    vpcName: 'shared',
    cisInstanceCRN: 'crn:v1:bluemix:public:internet-svcs:global:a/1:abc::',
  });
  const files = { 'metadata.json': JSON.stringify(named), 'install-config.yaml': undefined };
  expect(await inputFrom(files, 'destroy')).toMatchObject({ vpcName: 'shared' });
});

test('the state file stands in for either file', async () => {
  const state = JSON.stringify({
    '*installconfig.ClusterID': { UUID: 'u', InfraID: 'harbour-x7k2p' },
    '*installconfig.InstallConfig': {
      config: parseYaml(config, 'config'),
      file: { Filename: 'install-config.yaml', Data: '' },
    },
  });
  const only = (text: string) =>
    inputFrom({ 'install-config.yaml': undefined, 'metadata.json': undefined, '.openshift_install_state.json': text });
  expect(await only(state)).toEqual(await inputFrom({}));
  await expect(only(state.slice(0, -30))).rejects.toThrow(/state.json is not JSON; it may be cut short/);
});

test("the installer's saved machine gives the bootstrap's address", async () => {
  const saved = '.clusterapi_output/IBMPowerVSMachine-openshift-cluster-api-guests-harbour-x7k2p-bootstrap.yaml';
  const input = await inputFrom(
    { [saved]: 'status: {addresses: [{type: InternalIP, address: 192.168.0.9}]}' },
    'destroy',
  );
  expect(input).toMatchObject({ bootstrapAddress: '192.168.0.9' });
});

test('takes the timeout and the endpoints of the services that it calls', async () => {
  const more =
    'provisionTimeoutMinutes: 40\n    serviceEndpoints: [{name: COS, url: "https://c"}, {name: ResourceManager, url: "https://r"}]';
  const input = await withConfig(config.replace('zone:', `${more}\n    zone:`));
  expect(input).toMatchObject({ timing: { machinesTimeoutMs: 2_400_000 } });
  expect(input).toHaveProperty('endpoints', { ResourceController: 'https://r' });
});

test.for<[string | RegExp, string, RegExp]>([
  [/sshKey:[^]*/, 'sshKey: ""', /sshKey: is required/],
  [/ssh-ed25519.*/, `-----BEGIN OPENSSH PRIVATE KEY-----\n  ${PULL_SECRET}`, /sshKey: must be an OpenSSH public key/],
  ['External', 'Mixed', /publish: must be External or Internal/],
  ['External', 'Internal', /vpcName: is required when publish is Internal/],
  ['region: dal', 'region: mars', /mars is not a known PowerVS region/],
  ['region: dal', 'region: dal\n    vpcRegion: us-suoth', /us-suoth is not a known VPC region/],
  ['name: harbour', 'name: other', /cluster name is other in .* but harbour in/],
  ['  powervs:', '  aws:', /has no platform.powervs/],
  ["}}}'", '}}}', /install-config.yaml, line \d+/],
  ['    region', '\tregion', /install-config.yaml, line \d+/],
  [/[^]*/, '', /install-config.yaml is empty/],
])('%s changed to %j is refused with its cause', async ([from, to, message]) => {
  const problem = await withConfig(config.replace(from, to)).catch((error) => error);
  expect(problem).toMatchObject({ message: expect.stringMatching(message), facts: { reason: 'InvalidInput' } });
  expect(problem.message).not.toContain(PULL_SECRET);
});

test('no slip of the hand crashes the reader or lets the pull secret out', async () => {
  const slip = fc.tuple(
    fc.nat(config.length),
    fc.nat(12),
    fc.constantFrom('', '"', "'", ':', '\n', ' ', '{', '*', '!', '&', '|', '\t'),
  );
  const property = fc.asyncProperty(slip, async ([at, length, typed]) => {
    const outcome = await withConfig(config.slice(0, at) + typed + config.slice(at + length)).catch((error) => {
      expect(error.facts.reason).toBe('InvalidInput');
      return error.message;
    });
    expect(JSON.stringify(outcome)).not.toContain(PULL_SECRET);
  });
  await fc.assert(property, { seed: 5, numRuns: 600 });
});
