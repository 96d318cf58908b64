/** How far a machine has come with its boot, as its boot configs tell. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Kind } from '../../../api/kubernetes.js';
import { isProblem, waiting, type Problem } from '../../../api/problem.js';
import { httpBootConfigs, ipxeBootConfigs, serverBootConfigurations, type BootConfig } from '../../../api/pxe/index.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import { hasPower } from '../../../api/site/power.js';
import { idOf } from '../../../api/targets.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import type { NetworkBoot } from '../../../clients/redfish/index.js';
import { fetchedConditions } from '../../pxe/conditions.js';
import { bootStateOf } from '../boot.js';
import { hostOf, siteOf, whereIs } from '../machine/state.js';

/** Longer waits are the caller's. */
const patienceMs = 5000;

/** Until `look` finds nothing to wait for. */
export async function briefly(signal: AbortSignal, look: () => Promise<Problem | undefined>): Promise<void> {
  for (const deadline = Date.now() + patienceMs; ; await sleep(500, undefined, { signal })) {
    const problem = await look();
    if (!problem) return;
    if (Date.now() >= deadline) throw problem;
  }
}

/** A machine that starts sooner boots whatever is on its disk. */
export async function bootPending(kube: Kube, machine: SiteMachine): Promise<Problem | undefined> {
  const live = await kube.get(serverBootConfigurations, machine.metadata);
  const { state, message, fix } = bootStateOf(siteOf(machine), machine.spec.machine, live);
  if (state === 'Ready') return undefined;
  return waiting('BootPending', `Its boot configuration is not Ready: ${message}`, {
    fix: fix ?? 'If this lasts, check that a worker runs the pxe lifecycle.',
  });
}

/** PXE, unless the workers prepare HTTP boot alone. */
export async function bootSourceOf(kube: Kube, machine: SiteMachine): Promise<NetworkBoot> {
  const [first] = await bootConfigsOf(kube, machine);
  return first?.kind === httpBootConfigs ? { target: 'UefiHttp', url: first.config.spec?.ukiURL } : { target: 'Pxe' };
}

/** The routes note only the first fetch, so each start begins with none. */
export async function forgetFetches(kube: Kube, machine: SiteMachine): Promise<void> {
  const isFetch = ({ type }: { type: string }): boolean =>
    Object.values(fetchedConditions).some((each) => each.type === type);
  const change = ({ status: { conditions = [] } = {} }: BootConfig): { status: object } | undefined =>
    conditions.some(isFetch) ? { status: { conditions: conditions.filter((each) => !isFetch(each)) } } : undefined;
  for (const { kind } of await bootConfigsOf(kube, machine))
    await kube.update(kind, machine.metadata, change, { subresource: 'status' });
}

/** Why a machine that slipway can switch does not answer on SSH. Undefined for any other. */
export async function bootStall(kube: Kube, machine: SiteMachine): Promise<Problem | undefined> {
  const entry = hostOf(machine);
  if (!hasPower(entry)) return undefined;
  const { operation, booting } = machine.status?.power ?? {};
  const command = (action: string): string =>
    `\`slipway power ${idOf('site', siteOf(machine))} ${entry.name} ${action}\``;
  const silence = `${whereIs(entry)} does not answer on SSH`;
  if (operation?.phase === 'SwitchedOff' || operation?.phase === 'SwitchingOff')
    return waiting('PoweredOff', `It was switched off at ${operation.since}`, { fix: `Run ${command('on')}.` });
  if (!booting && machine.status?.host)
    return waiting('HostDown', silence, { fix: `Run ${command('status')}, and then switch it on or cycle it.` });
  if (!booting)
    return waiting('HostNotAnswering', `${silence}. The machine was on already, and is left alone`, {
      fix: `If it runs nothing that you need, run ${command('cycle')}.`,
    });

  const started = `It was powered on at ${operation?.since}`;
  const stall = (reason: string, message: string, check: string): Problem =>
    waiting(reason, `${started}, ${message}`, { fix: `If this lasts, ${check}. Then run ${command('cycle')}.` });
  const configs = await bootConfigsOf(kube, machine);
  const has = (what: keyof typeof fetchedConditions): boolean =>
    configs.some(({ config }) =>
      config.status?.conditions?.some(({ type, status }) => type === fetchedConditions[what].type && status === 'True'),
    );
  if (has('ignition'))
    return stall('IgnitionFetched', `and has fetched its Ignition; ${silence}`, 'check its address, and its console');
  if (has('script')) {
    const lack = entry.boot?.ignitionSecret ? ', but not its Ignition' : `; ${silence}`;
    return stall('ScriptFetched', `and has fetched its script${lack}`, 'look at its console, and check the image');
  }
  if (!entry.boot) return stall('PoweredOn', `and ${silence}`, 'look at its console');
  const first = configs[0]?.kind === httpBootConfigs ? 'Ignition' : 'script';
  return stall('PoweredOn', `and has not fetched its ${first}`, 'check that DHCP leads it to the boot routes');
}

/** They have the machine's name. A cluster needs only the CRD of the way in which it boots. */
async function bootConfigsOf(
  kube: Kube,
  machine: SiteMachine,
): Promise<{ kind: Kind<BootConfig>; config: BootConfig }[]> {
  const found = [];
  for (const kind of machine.spec.machine.boot ? [ipxeBootConfigs, httpBootConfigs] : []) {
    const config = await kube.get(kind, machine.metadata).catch((error: unknown) => {
      if (!isProblem(error, 'KindNotServed')) throw error;
    });
    if (config) found.push({ kind, config });
  }
  return found;
}
