import { expect, onTestFinished, test } from 'vitest';
import { ImageResolver } from '../../activities/pxe/index.js';
import { newClient } from '../oci/setup.js';
import { hasDockerRegistry, NO_DOCKER_REGISTRY, startDockerRegistry } from '../support/registry.js';
import { pushOs } from './site.js';

test('an answer is at hand only for a configuration that is older than it, and of the same kind', async ({ skip }) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  const registry = await startDockerRegistry();
  onTestFinished(() => registry.stop());
  const resolver = new ImageResolver(newClient(), {
    modes: ['ipxe'],
    architecture: 'amd64',
    allowedRegistries: [registry.host],
  });
  const { image } = await pushOs(registry, 'os:v1');
  const request = (revision: string) => ({
    revision,
    image,
    architecture: 'amd64',
    known: { layers: {} },
    adoptable: {},
  });

  for (const revision of ['first', 'older', 'other']) resolver.notice(revision);
  expect(resolver.atHand(request('older'))).toBeUndefined();
  const answer = await resolver.resolve(request('first'));
  resolver.notice('newer');

  expect(resolver.atHand(request('older'))).toEqual(answer);
  expect(resolver.atHand(request('newer'))).toBeUndefined();
  expect(resolver.atHand({ ...request('other'), architecture: 'arm64' })).toBeUndefined();
  expect(
    resolver.atHand({ ...request('other'), adoptable: { kernel: 'sha256:1', initrd: 'sha256:2' } }),
  ).toBeUndefined();
  expect(resolver.atHand({ ...request('other'), known: { digest: 'sha256:3', layers: {} } })).toBeUndefined();
});
