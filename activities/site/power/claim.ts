/** Switching a Site's machine through metal-operator, which owns its BMC. */
import { keyOf } from '../../../api/kubernetes.js';
import { blocked, waiting, type Problem } from '../../../api/problem.js';
import { serverClaims, servers, type Server, type ServerClaim } from '../../../api/pxe/index.js';
import { siteLabel } from '../../../api/site/index.js';
import { isUnderWay, type PowerOperation } from '../../../api/site/power.js';
import { bootSpecOf } from '../boot.js';
import { siteOf } from '../machine/state.js';
import { labelOf, refOfPart, serverNameOf } from '../names.js';
import { bootPending, briefly } from './progress.js';
import type { Switch, SwitchContext } from './switch.js';

export function claimSwitch({ kube, machine, recorder, signal }: SwitchContext): Switch {
  const [site, entry] = [siteOf(machine), machine.spec.machine];
  const [ref, name] = [refOfPart({ site, part: entry.name }), serverNameOf(site, entry)];
  const isBound = ({ spec }: Server): boolean => keyOf(spec?.serverClaimRef ?? { name: '' }) === keyOf(ref);

  async function readServer(): Promise<Server> {
    const server = await kube.get(servers, { name });
    if (server) return server;
    throw waiting('ServerMissing', `The Server ${name} does not exist`, { fix: 'Correct the name.' });
  }

  async function readClaim(): Promise<ServerClaim | undefined> {
    const claim = await kube.get(serverClaims, ref);
    if (claim?.metadata.deletionTimestamp)
      throw waiting('ClaimPending', `The ServerClaim ${keyOf(ref)} is still being deleted`);
    if (!claim || (claim.metadata.labels?.[siteLabel] === labelOf(site) && claim.spec.serverRef?.name === name))
      return claim;
    throw blocked('ServerClaimed', `The ServerClaim ${keyOf(ref)} is not this Site's claim on the Server ${name}`, {
      fix: 'Delete it, which switches its machine off, and run `slipway sync`.',
    });
  }

  /** It has no owner: the end of a claim switches the machine off, and that of a Site must not. */
  async function ask(power: 'On' | 'Off'): Promise<void> {
    const claim = await readClaim();
    const { apiVersion, kind } = serverClaims;
    const metadata = { ...ref, labels: { [siteLabel]: labelOf(site) } };
    if (!claim)
      await kube.create(serverClaims, { apiVersion, kind, metadata, spec: { ...bootSpecOf(site, entry), power } });
    else if (claim.spec.power !== power) await kube.patch(serverClaims, ref, { spec: { power } });
    await briefly(signal, async () => {
      const server = await readServer();
      if (!isBound(server)) return power === 'On' ? unbound(server) : undefined;
      if (server.status?.powerState === power) return undefined;
      const slow = waiting(
        'PowerPending',
        `metal-operator has not switched the Server ${name} ${power.toLowerCase()} yet`,
        {
          fix: `If this lasts, see \`kubectl describe server ${name}\`, and metal-operator's log.`,
        },
      );
      return (power === 'On' ? await bootPending(kube, machine) : undefined) ?? slow;
    });
  }

  async function prove(): Promise<void> {
    if ((await readClaim()) && isBound(await readServer())) await briefly(signal, () => bootPending(kube, machine));
  }

  return {
    read: async () => (await readServer()).status?.powerState ?? 'Unknown',
    prove,
    async carryOut(action, id) {
      const begun = recorder.power.operation?.id === id ? recorder.power.operation : undefined;
      if (begun && !isUnderWay(begun)) return;
      const enter = async (phase: PowerOperation['phase']): Promise<void> => {
        if (phase !== begun?.phase) await recorder.save({ operation: { id, phase, since: new Date().toISOString() } });
      };
      if (action === 'on' && !begun) {
        const [claim, server] = [await readClaim(), await readServer()];
        if (claim?.spec.power === 'On' && isBound(server) && server.status?.powerState === 'On')
          return enter('FoundOn');
      }
      if (action !== 'on' && begun?.phase !== 'SwitchingOn') {
        if (action !== 'off' && !begun) await prove();
        await enter('SwitchingOff');
        await ask('Off');
        if (action === 'off') return enter('SwitchedOff');
      }
      await enter('SwitchingOn');
      await ask('On');
      return enter('SwitchedOn');
    },
  };
}

/** A claim says only `Unbound`, so the cause is read from the Server. */
function unbound({ metadata: { name }, spec = {}, status: { state, powerState } = {} }: Server): Problem {
  const wait = (cause: string, fix: string): Problem =>
    waiting('ClaimPending', `Its claim is not bound: the Server ${name} ${cause}`, { fix });
  const operator = 'If this lasts, check that metal-operator runs, and read its log.';
  if (spec.serverClaimRef)
    return wait(`is claimed by ${keyOf(spec.serverClaimRef)}`, 'Release it, or choose another Server.');
  if (spec.unclaimable) return wait('is unclaimable', 'Unset its spec.unclaimable.');
  if (spec.taints?.length) return wait(`has the taint ${spec.taints[0]?.key}`, 'Remove the taint.');
  if (state === 'Released') return wait('is Released', 'Its reclaimPolicy is Retain, so make it Available by hand.');
  if (state !== 'Available') return wait(`is ${state ? `in the state ${state}` : 'new'}, and not Available`, operator);
  return wait(powerState === 'Off' ? 'is Available' : 'is Available, but not yet off', operator);
}
