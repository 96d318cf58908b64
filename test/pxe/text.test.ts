import fc from 'fast-check';
import { expect, test } from 'vitest';
import { statusChange } from '../../activities/pxe/conditions.js';
import { allowedImage, isLayerOf, layerUrl, parseLayerUrl } from '../../activities/pxe/urls.js';
import type { PxeSettings, ServerBootConfiguration } from '../../api/pxe/index.js';
import { parseReference } from '../../clients/oci/index.js';
import { peerOf } from '../../workers/serve/boot/peers.js';
import { bootScript } from '../../workers/serve/boot/scripts.js';
import { pxeFlags } from '../../workers/flags/pxe.js';

const digest = `sha256:${'a'.repeat(64)}`;
const settings: PxeSettings = {
  modes: ['ipxe'],
  serviceUrl: 'http://boot.example',
  imageServerUrl: 'http://boot.example/httpboot',
  architecture: 'amd64',
  allowedRegistries: ['docker.io', 'registry.example:5000'],
};

test.for([
  'busybox',
  'ghcr.io/a/httpboot/image:1.2',
  `[fd00::1]:5000/os@${digest}`,
  `registry.example/os:v1@${digest}`,
])('the URL of a layer of %s reads back', (image) => {
  for (const role of ['kernel', 'uki'] as const) {
    const address = parseLayerUrl(layerUrl(role, parseReference(image), digest, settings))!;
    expect([address.digest, isLayerOf(address, image), isLayerOf(address, 'ghcr.io/other')]).toEqual([
      digest,
      true,
      false,
    ]);
  }
});

test("boot-operator's short Docker Hub names mean the same image", () => {
  const address = parseLayerUrl(`http://b/image?imageName=busybox&version=1&layerDigest=${digest}`)!;
  expect([isLayerOf(address, 'docker.io/library/busybox:1'), isLayerOf(address, 'busybox:2')]).toEqual([true, false]);
});

test('the allow-list counts the port, and ignores case and the names of Docker Hub', () => {
  expect(allowedImage('Registry.Example:5000/os', settings).registry).toBe('registry.example:5000');
  expect(allowedImage('index.docker.io/a/os', settings).registry).toBe('docker.io');
  expect(() => allowedImage('registry.example/os', settings)).toThrow('registry not allowed: registry.example.');
});

test('no URL adds a line, a word or a variable to a script', () => {
  const shape = (url: string) =>
    bootScript({ kernelURL: url, initrdURL: url, squashfsURL: url }, 'http://b')
      .split('\n')
      .map((line) => line.split(/[\s$"'\\#;|]/).length);
  const unit = fc.constantFrom(...' \t\r\n\0${}"\'\\#;|&é\u2028a'.split(''));
  fc.assert(
    fc.property(fc.string({ unit }), (text) => {
      expect(shape(`http://a/${text}`)).toEqual(shape('http://a/'));
    }),
    { seed: 4 },
  );
  for (const url of ['', '&&', '--autofree']) expect(() => shape(url)).toThrow('is not a URL');
});

test.for(['boot.example', 'http://a b', 'http://a/${x}', 'http://user:pw@a', 'http://a?x', 'http://a:99999'])(
  '%s is no service URL',
  (url) => {
    expect(() => pxeFlags.serviceUrl.parse(url)).toThrow('an http or https URL');
  },
);

test('X-Forwarded-For counts only behind a trusted proxy', () => {
  const from = (remoteAddress: string, list: string): any => ({
    socket: { remoteAddress },
    headers: { 'x-forwarded-for': list },
  });
  expect(peerOf(from('::ffff:10.0.0.9', '10.0.0.1'), [])).toBe('10.0.0.9');
  expect(peerOf(from('::ffff:10.1.0.9', '10.0.0.1, 10.0.0.2'), ['fd00::/8', '10.1.0.0/16'])).toBe('10.0.0.2');
  expect(peerOf(from('10.1.0.9', '200.0.0.1'), ['0.0.0.0/0'])).toBe('200.0.0.1');
});

test('a passing fault leaves Ready alone, unless it is the Ready of an older generation', () => {
  const fault = { kind: 'fault', reason: 'RegistryUnavailable', message: 'down' } as const;
  const status = statusChange({ metadata: { generation: 1 } } as ServerBootConfiguration, 'ready', ['ipxe']);
  const at = (generation: number) => ({ metadata: { generation }, status }) as ServerBootConfiguration;
  expect(statusChange(at(1), fault, ['ipxe'])).toBeUndefined();
  expect(statusChange(at(2), fault, ['ipxe'])?.state).toBe('Pending');
});

test("boot-operator's ImageValidation is removed", () => {
  const sbc = {
    metadata: { generation: 1 },
    status: { conditions: [{ type: 'ImageValidation' }] },
  } as ServerBootConfiguration;
  expect(statusChange(sbc, 'ready', ['ipxe'])?.conditions?.map(({ type }) => type)).toEqual(['IPXEBootReady']);
});
