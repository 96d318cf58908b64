import { describe, expect, onTestFinished, test } from 'vitest';
import { BOOTED, buildGuest, hasGuest, NO_GUEST } from '../support/qemu/guest.js';
import { hasQemu, NO_QEMU, powerOn, SERVICE_URL } from '../support/qemu/machine.js';
import { hasDockerRegistry, NO_DOCKER_REGISTRY, startDockerRegistry } from '../support/registry.js';
import { startStack } from '../support/stack.js';
import { configuration, secret, server, statusOf, untilReady, uuidOf } from './site.js';

const butane = `variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/greeting
      mode: 0640
      contents:
        inline: Grüße from Butane
`;

describe('a machine with real iPXE', () => {
  test.for(['bios', 'uefi'] as const)(
    'boots on %s, and Ignition writes its files',
    { timeout: 600_000 },
    async (firmware, { skip }) => {
      skip(!hasQemu, NO_QEMU);
      skip(!hasGuest, NO_GUEST);
      skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
      const [stack, registry] = await Promise.all([startStack({ crds: ['pxe'] }), startDockerRegistry()]);
      onTestFinished(() => stack.stop());
      onTestFinished(() => registry.stop());
      const layers = buildGuest({ afterBoot: 'echo "FILE $(stat -c %a etc/greeting) $(cat etc/greeting)"' });
      const { image } = await registry.pushImage('os/guest:v1', { layers });
      const { bootUrl } = await stack.startWorker('pxe', {
        args: ['--service-url', SERVICE_URL, '--allowed-registries', registry.host],
      });
      await stack.apply(server('m'), secret('m', { format: 'fcos', ignition: butane }), configuration('m', image));
      await untilReady(stack, 'm');

      const printed = await powerOn({ uuid: uuidOf('m'), bootUrl, firmware }).ended;

      expect(printed).toContain(BOOTED);
      expect(printed).toContain(`FIRMWARE ${firmware}`);
      expect(printed).toContain('FILE 640 Grüße from Butane');
      await expect.poll(() => statusOf(stack, 'm', 'IgnitionDataFetched')).toMatchObject({ status: 'True' });
    },
  );
});
