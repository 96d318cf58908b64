import { expect, onTestFinished, test } from 'vitest';
import { pushImage } from '../../sandbox/index.js';
import { crdsText } from '../../starters/crds.js';
import { server, SERVICE, TYPE } from '../pxe/site.js';
import { whyNoHosts } from '../support/hosts/index.js';
import { eventually } from '../support/stack.js';
import { joinsOf, startSiteLab } from './lab.js';
import { siteIn } from './sites.js';

const PATIENCE_MS = 400_000;

// The host is a test host that is given a blank disk; `npm run demo:pxe` boots a real one.
test(
  'a machine that comes back blank between its join and its first Node joins again',
  { timeout: 1_500_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    const world = await startSiteLab(1);
    onTestFinished(() => world.stop());
    const { stack, spec, registry } = world;
    const guest = world.guests[0]!;
    const site = siteIn(stack, 'edge');
    const layers = ['kernel', 'initramfs'].map((role) => ({ mediaType: `${TYPE}.${role}`, data: Buffer.from(role) }));
    await pushImage({ host: registry.host, repository: 'os', tag: '1', layers, config: {} });
    await stack.apply(crdsText(['pxe']));
    await stack.apply(server('rack'));
    await stack.startWorker('site,pxe', { args: ['--service-url', SERVICE, '--allowed-registries', registry.host] });
    // A kubelet that never registers holds that moment open.
    const kubeletPatches = [...spec.controlPlane.kubeletPatches, { op: 'add', path: '/registerNode', value: false }];
    await stack.apply(
      world.file('edge', {
        controlPlane: { ...spec.controlPlane, kubeletPatches },
        machines: [{ ...world.machines[0], boot: { server: 'rack', image: `${registry.host}/os:1` } }],
        manifests: [],
        catalogs: [],
      }),
    );
    await site.shows('worker-1', 'NodeNotFound', PATIENCE_MS);

    await guest.reinstall();
    await expect(joinsOf(guest)).rejects.toThrow('No such file');
    await site.shows('worker-1', 'HostKeyUnapproved', PATIENCE_MS);
    expect(await site.cli('approve', 'worker-1', '--no-wait')).toMatchObject({ code: 0 });

    await eventually(async () => expect(await joinsOf(guest)).toBe(1), PATIENCE_MS);
  },
);
