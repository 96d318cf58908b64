import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { ipxeBootConfigs, serverBootConfigurations } from '../../api/pxe/index.js';
import { hasDockerRegistry, listen, NO_DOCKER_REGISTRY, startDockerRegistry } from '../support/registry.js';
import { startStack } from '../support/stack.js';
import { hasUpstream, NO_UPSTREAM } from '../support/upstream.js';
import {
  asBootOperator,
  configuration,
  idOf,
  machine,
  pushOs,
  refTo,
  SERVICE,
  statusOf,
  untilReady,
  upstreamCrds,
  uuidOf,
  workerArgs,
} from './site.js';

test.for(['crds', 'crds-dual-mode'])(
  "takes over from boot-operator on upstream's %s",
  { timeout: 400_000 },
  async (folder, { skip }) => {
    skip(!hasUpstream, NO_UPSTREAM);
    skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
    const branch = folder === 'crds-dual-mode';
    const [stack, registry] = await Promise.all([
      startStack({ crdFiles: upstreamCrds('crds') }),
      startDockerRegistry(),
    ]);
    onTestFinished(() => stack.stop());
    onTestFinished(() => registry.stop());
    await stack.apply(...upstreamCrds(folder).map((file) => readFileSync(file)));
    const old = await pushOs(registry, 'os/site:v1', 'old');
    const theirs = await asBootOperator(stack, 'theirs', old, branch);
    await asBootOperator(stack, 'served', old, branch);
    const moved = await pushOs(registry, 'os/site:v1', 'moved');
    await stack.apply(...machine('new', old.image));
    const args = workerArgs(registry);

    const dryRun = await stack.cli(['worker', '--lifecycles', 'pxe', '--dry-run', ...args], {
      env: { KUBECONFIG: stack.proxy.kubeconfig },
    });
    expect(dryRun.stdout.split('\n').filter((line) => /default\/(new|theirs)/.test(line))).toEqual([
      'create IPXEBootConfig default/new',
      'set the status of IPXEBootConfig default/new: Ready',
      'set the status of ServerBootConfiguration default/new: Ready',
      'annotate ServerBootConfiguration default/new: slipway.dev/status',
      ...(branch ? [] : ['set the status of ServerBootConfiguration default/theirs: conditions, still Ready']),
      'annotate ServerBootConfiguration default/theirs: slipway.dev/status',
    ]);
    expect([dryRun.code, stack.proxy.writes()]).toEqual([0, []]);

    // This worker cannot reach Temporal, so no run has touched what it serves.
    const down = await listen(createServer().on('connection', (socket) => socket.destroy()));
    onTestFinished(down.close);
    const early = await stack.startWorker('pxe', { args, env: { TEMPORAL_ADDRESS: down.host }, until: 'Listening' });
    const scriptOf = async (name: string) => (await fetch(`${early.bootUrl}/ipxe/${uuidOf(name)}`)).text();
    await expect.poll(() => scriptOf('served')).toContain('#!ipxe');
    const kernelUrl = /^kernel (\S+)/m.exec(await scriptOf('served'))![1]!;
    expect(await (await fetch(kernelUrl.replace(SERVICE, early.bootUrl))).text()).toBe('kernel old');
    await early.kill();

    registry.setOutage(true);
    await stack.startWorker('pxe', { args, viaProxy: true });
    expect(await untilReady(stack, 'theirs')).toEqual(theirs);
    registry.setOutage(false);

    const made = await untilReady(stack, 'new');
    const owner = (await stack.kube.get(serverBootConfigurations, refTo('new')))!;
    const [kernelURL, initrdURL, squashfsURL] = moved.layers.map(
      ({ digest }) =>
        `${SERVICE}/image?imageName=${encodeURIComponent(`${registry.host}/os/site`)}&layerDigest=${encodeURIComponent(digest)}&version=v1`,
    );
    expect(made.spec).toEqual({
      systemUUID: uuidOf('new'),
      systemIPs: [],
      ignitionSecretRef: { name: 'new' },
      kernelURL,
      initrdURL,
      squashfsURL,
    });
    expect(made.status).toEqual({ state: 'Ready', ...(branch && { observedGeneration: 1 }) });
    expect(made.metadata).toMatchObject({
      ownerReferences: [
        { kind: 'ServerBootConfiguration', uid: owner.metadata.uid, controller: true, blockOwnerDeletion: true },
      ],
      managedFields: expect.arrayContaining([
        expect.objectContaining({ manager: 'boot.ironcore.dev/controller-manager', operation: 'Apply' }),
      ]),
    });
    expect(await statusOf(stack, 'new')).toMatchObject({
      reason: 'BootConfigReady',
      message: 'IPXE boot configuration is ready.',
    });

    const bare = await pushOs(registry, 'os/site:bare', 'bare', ['kernel', 'initramfs']);
    await stack.apply(configuration('theirs', bare.image, { ignitionSecretRef: undefined }));
    expect(Object.keys((await untilReady(stack, 'theirs')).spec!).toSorted()).toEqual([
      'initrdURL',
      'kernelURL',
      'systemIPs',
      'systemUUID',
    ]);

    stack.proxy.clear();
    expect(await stack.cli(['sync', idOf('theirs')])).toMatchObject({ code: 0 });
    expect(stack.writes()).toEqual([]);
    expect((await stack.kube.get(ipxeBootConfigs, refTo('served')))?.metadata.generation).toBe(1);
  },
);
