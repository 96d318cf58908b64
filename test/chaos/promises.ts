/** A check for each of the six promises of docs/architecture.md. Each looks once, and throws if its promise is broken. */
import { expect } from 'vitest';
import type { Kind } from '../../api/kubernetes.js';
import { ipxeBootConfigs } from '../../api/pxe/index.js';
import { searchAttributeNames } from '../../api/runs.js';
import { catalogSource } from '../catalog/support.js';
import { MARKER, SERVICE } from '../pxe/site.js';
import type { Evidence } from './evidence.js';
import type { Workload } from './workload.js';
import type { ChaosWorld } from './world.js';

export const crds: Kind = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

/** Two objects that cannot become Ready, and have to say why through all the faults. */
export const HOPELESS = 'catalog/hopeless';
export const WAITING = 'catalog/waiting';

export async function promisesOf(world: ChaosWorld, loads: Workload[], evidence: Evidence) {
  const { stack, registry, workers } = world;
  const { slipway } = stack;
  await stack.apply(catalogSource('hopeless', 'Not An Image'), catalogSource('waiting', `${registry.host}/ship:none`));
  const shown = async (id: string) => JSON.parse((await stack.cli(['status', id, '--json'])).stdout);
  const footprints = () => Promise.all(loads.map(async (load) => load.footprint?.()));

  return {
    async finishes(this: void) {
      for (const load of loads) await load.check();
      const unsettled = (await slipway.list()).filter(
        ({ id, state }) => state !== 'Ready' && ![HOPELESS, WAITING].includes(id),
      );
      expect(unsettled, 'objects that are not Ready').toEqual([]);
    },

    /** A failed run asks for a person, which no passing fault may do. */
    async needsNobody(this: void) {
      await evidence.saveHistories();
      expect(
        [...evidence.failedIds].filter((id) => id !== HOPELESS),
        'runs that failed',
      ).toEqual([]);
      expect(
        workers.filter((worker) => worker.hasEnded()).map(({ pid }) => pid),
        'workers that ended',
      ).toEqual([]);
    },

    async saysWhy(this: void) {
      const text = expect.stringMatching(/\w/);
      const [hopeless, waiting] = await Promise.all([shown(HOPELESS), shown(WAITING)]);
      expect(hopeless, 'what status shows').toMatchObject({
        state: 'Failed',
        message: expect.stringContaining('Not An Image'),
        fix: text,
      });
      const problem = { message: expect.stringContaining('ship:none'), fix: text };
      const progress = { step: text, attempt: expect.any(Number), nextRetryAt: expect.any(Number), problem };
      expect(waiting, 'what status shows').toMatchObject({
        state: 'Waiting',
        ...problem,
        run: { status: 'RUNNING', progress },
      });
      const { searchAttributes } = await stack.client.workflow.getHandle(WAITING).describe();
      expect(searchAttributes, 'what the UI shows').toMatchObject({ [searchAttributeNames.step]: [text] });
    },

    async hasNoOpenRun(this: void) {
      const open = (await stack.runs("ExecutionStatus = 'Running'")).map(({ workflowId }) => workflowId);
      expect(
        open.filter((id) => id !== WAITING),
        'open runs',
      ).toEqual([]);
    },

    /** Makes another pass over every Ready object. `meanwhile` runs once the state before it is noted. */
    async writesNothing(meanwhile?: () => Promise<unknown>) {
      const before = await footprints();
      stack.proxy.clear();
      await meanwhile?.();
      const ready = (await slipway.list()).filter(({ state }) => state === 'Ready');
      await Promise.all(ready.map(async ({ id }) => (await slipway.join(await slipway.requestBehind(id))).result()));
      expect(await footprints(), 'what is outside the management cluster').toEqual(before);
      expect(stack.writes(), 'writes to the management cluster').toEqual([]);
      return ready.length;
    },

    /** The CRDs are as they were installed, and every worker serves upstream's URLs. */
    async fitsIn(this: void) {
      const all = await stack.kube.list(crds, { metadataOnly: true });
      const changed = all.filter(({ metadata }) => metadata.generation !== 1).map(({ metadata }) => metadata.name);
      expect(changed, 'CRDs that were changed').toEqual([]);
      for (const { bootUrl } of workers) {
        const get = async (path: string) => (await fetch(bootUrl + path.replace(SERVICE, ''))).text();
        for (const { spec } of await stack.kube.list(ipxeBootConfigs)) {
          expect(await get(`/ipxe/${spec!.systemUUID}`)).toContain(`kernel ${spec!.kernelURL} `);
          expect(await get(spec!.kernelURL!)).toMatch(/^kernel os:/);
          expect(await get(`/ignition/${spec!.systemUUID}`)).toContain(MARKER);
        }
      }
      return all.length;
    },

    doesNoHarm: world.harm.check,

    async keepsSecrets(this: void) {
      const secrets: Record<string, string> = Object.assign(
        {},
        world.secrets,
        ...loads.map((load) => load.secrets?.()),
      );
      const forms = Object.entries(secrets).flatMap(([name, secret]) =>
        [secret, ...base64Forms(secret)].map((form) => ({ name, form })),
      );
      const searched: Record<string, { files: number; bytes: number }> = {};
      const leaks = new Set<string>();
      for await (const { folder, name: file, text } of evidence.files()) {
        const sum = (searched[folder] ??= { files: 0, bytes: 0 });
        sum.files++;
        sum.bytes += text.length;
        for (const { name, form } of forms) if (text.includes(form)) leaks.add(`${name} in ${folder}/${file}`);
      }
      if (leaks.size > 0) throw new Error(`Secrets were recorded: ${[...leaks].join(', ')}`);
      expect(Object.keys(searched)).toEqual(['histories', 'worker-logs', 'objects']);
      return { names: Object.keys(secrets), searched };
    },
  };
}

/** What a text looks like inside longer base64, at each of the three offsets. */
function base64Forms(text: string) {
  return ['', ' ', '  '].map((padding) => btoa(padding + text).slice(4, -4));
}
