/** What `npm run fuzz` has found, and more of each kind. */
import { expect, test } from 'vitest';
import { parseCloudConfig, tokenIdOf } from '../../activities/host/plan/cloud-config.js';
import { translateButane } from '../../activities/pxe/butane/index.js';
import { parseRegistriesConf } from '../../clients/oci/mirrors.js';
import { formatReference, parseReference } from '../../clients/oci/reference.js';

test('a host that only a capital marks as one does not turn into a path on Docker Hub', () => {
  const reference = parseReference('Registry/a:1');
  expect(reference.registry).toBe('registry');
  expect(parseReference(formatReference(reference))).toEqual(reference);
});

test('a name that is too long only with docker.io/library/ before it is refused at once', () => {
  expect(() => parseReference('a'.repeat(238))).toThrow('longer than 255');
  expect(formatReference(parseReference('a'.repeat(237)))).toHaveLength(255 + ':latest'.length);
});

test('a million slashes in a registries.conf are read', () => {
  const location = `a${'/'.repeat(1e6)}b`;
  const [table] = parseRegistriesConf(Buffer.from(`[[registry]]\nlocation = "${location}//"`), 'f');
  expect(table?.location === location).toBe(true);
});

test('Butane takes a scalar on the line after its tag', () => {
  const file = 'path: !!timestamp\n        /a\n      contents:\n        inline: !!binary\n          YWJj';
  const { config } = translateButane(`variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - ${file}`);
  expect(config.storage?.files).toEqual([{ path: '/a', contents: { source: 'data:;base64,YWJj' } }]);
});

const cloudConfig = (text: string) => parseCloudConfig(Buffer.from(`${text}\nruncmd: [kubeadm join]`), 'host', 'f');

test('a binary key in a cloud-config is refused without quoting the secret around it', () => {
  expect(() => cloudConfig('write_files: [{ content: hunter2, !!binary YWJj: a }]')).toThrow(
    /^f, line 1: not valid YAML. Correct the file.$/,
  );
});

test('a cloud-config with a flood of comment openers, or of line breaks, is read', () => {
  expect(cloudConfig(`## template: jinja\n# ${'{#'.repeat(500_000)}`).joinIndex).toBe(0);
  const content = `JoinConfiguration${'\n'.repeat(500_000)}`;
  expect(tokenIdOf(cloudConfig(`write_files: ${JSON.stringify([{ path: 'a', content }])}`))).toBeUndefined();
});

test.for(['{', '{% raw %}'])('a template with a flood of %s is refused at the first', (opener) => {
  expect(() => cloudConfig(`## template: jinja\n${opener.repeat(1e6)}`)).toThrow('line 2: slipway cannot render');
});
