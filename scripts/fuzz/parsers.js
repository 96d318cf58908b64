// Each parser with valid examples, words of its language, and the most that can reach it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { parseCloudConfig, tokenIdOf } from '../../dist/activities/host/plan/cloud-config.js';
import { translateButane } from '../../dist/activities/pxe/butane/index.js';
import { parseChallenges } from '../../dist/clients/oci/challenge.js';
import { locationsOf, parseRegistriesConf } from '../../dist/clients/oci/mirrors.js';
import { formatReference, parseReference } from '../../dist/clients/oci/reference.js';
import { trustedKeys } from '../../dist/clients/ssh/host-keys.js';
import { rangeOf } from '../../dist/workers/serve/range.js';

const SECRET_BYTES = 2 ** 20;
const HEADER_BYTES = 2 ** 14;
const DIGEST = `sha256:${'a'.repeat(64)}`;
const KEY = `ssh-ed25519 ${btoa(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`)}`;
const YAML_WORDS = [
  ['&a ', '*a', '<<: *a', '<<', '---', '...', '- ', '? ', '|+', '~', '[[a]]', '[null]', '{a: b}', '"\\ud800"'],
  ['binary', 'null', 'int', 'str', 'map', 'seq', 'set', 'omap', 'timestamp'].map((tag) => `!!${tag} `),
  ['{toString: a}', '{toJSON: a}', '0x1F', '0o7', '.inf', '2001-01-01', '%YAML 1.1'],
].flat();

const examplesIn = (file) => readFileSync(new URL(`examples/${file}`, import.meta.url), 'utf8').split(/^# next\n/m);

export const parsers = {
  butane: {
    examples: examplesIn('butane.txt'),
    words: [...YAML_WORDS, 'flatcar', 'r4e', '1.0.0', '1.7.0', 's390x-eckd', 'ppc64le', 'swap', 'root', '/', '/..'],
    mostBytes: SECRET_BYTES,
    parse: (bytes) => JSON.stringify(translateButane(bytes.toString())),
  },
  'cloud-config': {
    examples: examplesIn('cloud-config.txt'),
    words: [...YAML_WORDS, '{{', '}}', '{#', '#}', '{% raw %}', '{% endraw %}', 'gz+b64', 'kubeadm ', '\\n', '\\0'],
    mostBytes: SECRET_BYTES,
    parse: (bytes) => tokenIdOf(parseCloudConfig(bytes, 'host', 'the input')),
  },
  known_hosts: {
    examples: [
      `# a note\na.example,10.0.0.? ${KEY} comment\n[a.example]:2222 ${KEY}\n|1|c2FsdA==|aGFzaA== ${KEY}\n`,
      `@cert-authority *.example,!b.* ${KEY}\r\n@revoked * ${KEY}\r\n${KEY}\n`,
    ],
    words: ['@revoked ', '@cert-authority ', '|1|', '*a', '*?', 'ssh-rsa', '/////w==', KEY],
    mostBytes: SECRET_BYTES,
    parse(bytes) {
      trustedKeys(bytes.toString(), 'a.example', 22);
      trustedKeys(bytes.toString(), `${'a'.repeat(245)}.example`, 2222);
    },
  },
  references: {
    examples: [
      'alpine',
      'localhost/a_b:1.0',
      `Registry.example:5000/a--b/c.d:v1@${DIGEST}`,
      `[fd00::1]:443/a@${DIGEST}`,
    ],
    words: ['docker.io', 'index.docker.io/', 'library/', '__', 'a-', 'a.', '://', 'sha512:', ':99999', 'a'.repeat(240)],
    mostBytes: SECRET_BYTES,
    parse(bytes) {
      const reference = parseReference(bytes.toString());
      // Steps hand it on as text.
      assert.deepEqual(readAgain(formatReference(reference)), reference);
    },
  },
  challenges: {
    examples: [
      'Bearer realm="https://a.example/token",service="a",scope="repository:a/b:pull,push"',
      'Basic realm="a \\"b\\"", Negotiate YQ==, Bearer realm = https://a.example/token, error=invalid_token',
    ],
    words: ['Bearer ', 'realm=', '="', '\\"', 'a=', ' = '],
    mostBytes: HEADER_BYTES,
    parse: (bytes) => parseChallenges(bytes.toString('latin1')),
  },
  ranges: {
    examples: ['bytes=0-99', 'bytes=500-', 'bytes=-200', 'bytes=0-0, 5-9,-1'],
    words: ['bytes=', 'items=', '999', '1000', '1-1,', '0x10', '1.5', '9007199254740993'],
    mostBytes: HEADER_BYTES,
    parse(bytes) {
      for (const size of [0, 1, 1000]) {
        const range = rangeOf(bytes.toString('latin1'), size);
        if (typeof range !== 'object') continue;
        const { start, end } = range;
        assert([start, end].every(Number.isInteger) && start >= 0 && start < end && end <= size, 'outside the file');
      }
    },
  },
  'registries.conf': {
    examples: examplesIn('registries.txt'),
    words: ['[[registry]]', '[[registry.mirror]]', '[registry]', '"""', '"*."', '""', 'a.', '1979-05-27', '\\u0000'],
    mostBytes: SECRET_BYTES,
    parse(bytes) {
      const tables = parseRegistriesConf(bytes, 'the input');
      for (const image of ['alpine', `a.example.com:5000/team/b@${DIGEST}`])
        for (const kind of ['tag', 'digest', undefined]) locationsOf(tables, parseReference(image), kind);
    },
  },
};

function readAgain(text) {
  try {
    return parseReference(text);
  } catch (error) {
    return error.message;
  }
}
