/** A Site of SIMULATED BMCs, whose worker is a real process and is killed while it switches them on. */
import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { layerTypes } from '../../activities/pxe/layers.js';
import { refOfPart } from '../../activities/site/names.js';
import { servers } from '../../api/pxe/index.js';
import { siteMachines } from '../../api/site/machine.js';
import type { Call } from '../../sandbox/bmc/index.js';
import { pushImage, startRegistry } from '../../sandbox/index.js';
import { ref, secret, siteIn, siteManifest } from '../site/sites.js';
import { eventually, startStack } from '../support/stack.js';
import { DUMPS, newBmc, PASSWORD, readDump, resetsOf } from './rack.js';

export type Moment = Pick<Call, 'method' | 'body'> & { when: 'before' | 'after' };

/**
 * Each BMC holds the worker at the next moment that it has not met yet, and the worker is killed once all do. A moment is
 * a request in a state of the machine and its record; reads in one state are one. Resolves to each dump's moments.
 */
export async function switchOnUnderKills(dumps: string[], isWanted: (moment: Moment) => boolean = () => true) {
  const stack = await startStack({ crds: ['site', 'pxe'] });
  const registry = await startRegistry({ dir: join(stack.dir, 'registry') });
  onTestFinished(() => registry.stop().then(() => stack.stop()));
  const layers = (['kernel', 'initrd'] as const).map((role) => ({
    mediaType: layerTypes[role][0]!,
    data: Buffer.from(role),
  }));
  await pushImage({ host: registry.host, repository: 'os', tag: '1', layers });
  const args = ['--service-url', 'http://boot.invalid', '--allowed-registries', registry.host];

  const deaths = new EventEmitter();
  const dropAtDeath = () => once(deaths, 'death').then(() => 'drop' as const);
  const racks = await Promise.all(
    dumps.map(async (name) => {
      const bmc = await newBmc({ resources: readDump(name), faults: DUMPS[name] });
      const power = async () =>
        (await stack.kube.get(siteMachines, refOfPart({ site: ref('rack'), part: name })))?.status?.power;
      const rack = { name, bmc, power, met: new Set<string>(), isHeld: false };
      const holds = async (moment: Moment, path: string) => {
        const { override, on } = bmc.machine;
        const hasServer = (await stack.kube.list(servers)).some(({ metadata }) => metadata.name.startsWith(name));
        const state = [hasServer, override.BootSourceOverrideEnabled, on, (await power())?.operation?.phase];
        const key = [moment.when, moment.method, moment.method !== 'GET' && path, ...state].join(' ');
        const isOfSession = path.includes('/Sessions');
        if (isOfSession || rack.met.has(key) || !isWanted(moment)) return false;
        rack.met.add(key);
        return (rack.isHeld = true);
      };
      bmc.intercept = async ({ method, path, body }, answer) => {
        if (await holds({ method, body, when: 'before' }, path)) return dropAtDeath();
        const answered = await answer();
        return method !== 'GET' && (await holds({ method, body, when: 'after' }, path)) ? dropAtDeath() : answered;
      };
      return rack;
    }),
  );
  const machines = racks.map(({ name, bmc }) => ({
    name,
    ssh: { address: `${name}.invalid`, secret: 'login' },
    boot: { image: `${registry.host}/os:1` },
    bmc: { address: bmc.address, secret: 'login' },
  }));
  await stack.apply(secret('login', { username: 'admin', password: PASSWORD }), siteManifest('rack', { machines }));

  for (;;) {
    const worker = await stack.startWorker('site,pxe', { args });
    await eventually(async () => {
      for (const { name, isHeld, power } of racks) expect(isHeld || (await power())?.settled, name).toBeTruthy();
    });
    if (!racks.some(({ isHeld }) => isHeld)) break;
    await worker.kill();
    deaths.emit('death');
    for (const rack of racks) {
      rack.isHeld = false;
      // As time would.
      rack.bmc.account.sessions.clear();
    }
  }

  await siteIn(stack, 'rack').until('Ready');
  for (const { name, bmc } of racks) {
    const { machine, account, mostAtOnce } = bmc;
    expect([name, machine.starts, machine.stops, account.failedLogins, mostAtOnce]).toEqual([name, ['Pxe'], [], 0, 1]);
    expect(new Set(resetsOf(bmc))).toEqual(new Set(['On']));
    expect(machine.override.BootSourceOverrideEnabled).not.toBe('Once');
  }
  return { stack, moments: racks.map(({ met }) => met.size), kills: stack.workers.length - 1 };
}
