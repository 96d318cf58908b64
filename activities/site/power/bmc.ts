/** Switching a Site's machine through its BMC. */
import { blocked, fault, waiting } from '../../../api/problem.js';
import { servers, type Server } from '../../../api/pxe/index.js';
import { siteLabel, type Machine } from '../../../api/site/index.js';
import { isUnderWay } from '../../../api/site/power.js';
import {
  checkSwitch,
  identifyMachine,
  powerCycle,
  powerOff,
  powerOn,
  readBmcLogin,
  readPower,
  type Bmc,
  type PowerRequest,
} from '../../power/index.js';
import { siteOf } from '../machine/state.js';
import { labelOf, serverNameOf } from '../names.js';
import { bootPending, bootSourceOf, briefly } from './progress.js';
import { switchingOf } from './record.js';
import type { Switch, SwitchContext } from './switch.js';

/** On a Server that a Site has made: where its UUID was read. */
const addressAnnotation = 'slipway.dev/bmc';

export function bmcSwitch(
  context: SwitchContext,
  { address, secret, fingerprint }: NonNullable<Machine['bmc']>,
): Switch {
  const { kube, machine, recorder, signal } = context;
  const { machine: entry, operation } = machine.spec;

  /** `uuid` is that of the machine which is about to be switched. */
  async function reach(uuid?: string): Promise<Bmc> {
    const login = await readBmcLogin(kube, { namespace: siteOf(machine).namespace, name: secret });
    return {
      address,
      fingerprint,
      // So a sync, too, earns a refused login one more try.
      login: { ...login, revision: `${login.revision} ${operation?.attempt ?? ''}` },
      recorded: recorder.power,
      record: ({ certificate, refusedLogin, operation: switching }) =>
        recorder.save({
          certificate,
          refusedLogin,
          operation: switching,
          ...(uuid && switching?.id !== recorder.power.operation?.id && { system: { address, uuid } }),
        }),
      signal,
    };
  }

  async function identify(): Promise<string> {
    const { uuid } = await identifyMachine(await reach());
    if (uuid) return uuid;
    throw blocked('BmcUuidMismatch', `The BMC ${address} reports no UUID`, { fix: "Update the BMC's firmware." });
  }

  /** A machine without a Server must stay the one that was first found at the address. */
  async function requestFor(id: string, boots: boolean): Promise<PowerRequest> {
    const { system } = recorder.power;
    if (!entry.boot) return { id, uuid: system?.address === address ? system.uuid : await identify(), boot: 'disk' };
    const uuid = await uuidOfServer(context, address, identify);
    if (boots) await briefly(signal, () => bootPending(kube, machine));
    // A host that was given up will not shut down.
    return {
      id,
      uuid,
      boot: await bootSourceOf(kube, machine),
      graceMs: id === operation?.id && operation.abandon ? 0 : undefined,
    };
  }

  return {
    async read() {
      const uuid = entry.boot?.server && (await uuidOfServer(context, address, identify));
      return readPower(await reach(), uuid);
    },
    async prove() {
      const request = await requestFor('', true);
      await checkSwitch(await reach(), request);
    },
    async carryOut(action, id) {
      const { operation: last, system } = recorder.power;
      const request = await requestFor(id, action !== 'off' && !(last?.id === id && last.phase === 'SwitchingOn'));
      // The same machine under another address has had its first start.
      const hasStarted = last && last.id !== id && !isUnderWay(last) && system?.uuid === request.uuid;
      if (action === 'on' && id === switchingOf(machine) && hasStarted) return;
      // What takes a machine's place may be on, and then nobody has asked for its end.
      const isSame = entry.boot && (system?.uuid ?? request.uuid) === request.uuid;
      const carryOut = { on: powerOn, off: powerOff, cycle: powerCycle, replace: isSame ? powerCycle : powerOn }[
        action
      ];
      await carryOut(await reach(request.uuid), request);
    },
  };
}

/** Makes the Server of a machine that names none. That follows a new address only while no host depends on it. */
async function uuidOfServer(
  { kube, machine }: SwitchContext,
  address: string,
  identify: () => Promise<string>,
): Promise<string> {
  const [site, { machine: entry, operation }] = [siteOf(machine), machine.spec];
  const name = serverNameOf(site, entry);
  const server = await kube.get(servers, { name });
  const mayMove = !machine.status?.host || operation?.type === 'Replace';
  const hasMoved = !entry.boot?.server && mayMove && server?.metadata.annotations?.[addressAnnotation] !== address;
  if (server?.spec?.systemUUID && !hasMoved) return server.spec.systemUUID.toLowerCase();
  if (entry.boot?.server)
    throw waiting('ServerMissing', `The Server ${name} does not exist`, { fix: 'Create it, or correct the name.' });

  const systemUUID = await identify();
  const findTwin = async (): Promise<Server | undefined> =>
    (await kube.list(servers)).find(
      ({ metadata, spec }) => metadata.name !== name && spec?.systemUUID?.toLowerCase() === systemUUID,
    );
  const twin = await findTwin();
  if (twin) {
    throw blocked('ServerExists', `The machine behind the BMC ${address} is the Server ${twin.metadata.name}`, {
      fix: "Correct the BMC's address, or name that Server in boot.server if no other machine has it.",
    });
  }
  const metadata = { name, labels: { [siteLabel]: labelOf(site) }, annotations: { [addressAnnotation]: address } };
  const manifest = { apiVersion: servers.apiVersion, kind: servers.kind, metadata, spec: { systemUUID } };
  await kube.apply(servers, manifest, { manager: 'slipway-site' });
  if (!(await findTwin())) return systemUUID;
  await kube.delete(servers, { name });
  throw fault('Conflict', `Another machine has just found the same one behind the BMC ${address}`);
}
