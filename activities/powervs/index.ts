import type {
  Bootstrap,
  Changes,
  DestroyInput,
  DnsZone,
  Infrastructure,
  PowerVSCluster,
  ProvisionInput,
  RemoveBootstrapInput,
  WorkspaceRef,
} from '../../api/powervs/index.js';
import { blocked } from '../../api/problem.js';
import type { IbmAccount } from '../../clients/ibmcloud/index.js';
import { asActivities, type StepContext } from '../steps.js';
import { forgetBootstrap, noteBootstrap, notedBootstrap } from './bootstrap-note.js';
import { together, type Work } from './converge.js';
import { refuseDuringInstall } from './installer.js';
import { ensureKey, removeKey } from './key.js';
import {
  bootstrapAddress,
  expectBootstrapGone,
  readBootstrap,
  readInfrastructure,
  type OpenKube,
} from './kubernetes.js';
import { findZone, requireInfrastructure, requireWorkspace, requireZone, vpcRegionFor } from './lookup.js';
import { addBootstrap, removeBootstrap } from './members.js';
import { namesOf } from './names.js';
import { permitNetwork, removeNetwork } from './network.js';
import { ensureRecords, removeRecords } from './records.js';
import { ensureRules, removeRules } from './rules.js';

export interface PowerVSDependencies {
  ibm: IbmAccount;
  openKube: OpenKube;
  /** Where the installer's kubeconfig may be. Default: `KUBECONFIG`. */
  kubeconfig?: string;
}

/** A step's input: the workflow's, and what earlier steps found. */
type Given<Input, Found = unknown> = { input: Input } & Found;
type Teardown = RemoveBootstrapInput | DestroyInput;

export type PowerVSActivities = ReturnType<typeof createPowerVSActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createPowerVSActivities({
  ibm,
  openKube,
  kubeconfig = process.env.KUBECONFIG ?? '',
}: PowerVSDependencies) {
  function work<Input extends PowerVSCluster>(input: Input, { signal, note }: StepContext): Work<Input> {
    const cloud = ibm.at({ vpcRegion: vpcRegionFor(input), zone: input.zone, requested: input.endpoints }, signal);
    return { cloud, input, signal, note };
  }

  /** Every write of a provision comes after this. */
  async function locate(
    input: ProvisionInput,
    { signal }: StepContext,
    find: () => Promise<Infrastructure>,
  ): Promise<Infrastructure> {
    const found = await find();
    if (!input.dryRun) await refuseDuringInstall(kubeconfig, input.infraID, signal);
    return found;
  }

  return asActivities({
    async signInToIbmCloud({ input }: Given<PowerVSCluster>, step: StepContext): Promise<void> {
      await work(input, step).cloud.iam.accountId();
    },

    findDnsZone: ({ input }: Given<ProvisionInput>, step: StepContext): Promise<DnsZone> =>
      requireZone(work(input, step)),

    awaitInfrastructure: ({ input }: Given<ProvisionInput>, step: StepContext): Promise<Infrastructure> =>
      locate(input, step, () => readInfrastructure(openKube, input, step.signal)),

    findInfrastructure: ({ input }: Given<ProvisionInput>, step: StepContext): Promise<Infrastructure> =>
      locate(input, step, () => requireInfrastructure(work(input, step))),

    ensureApiRecords: (
      { input, zone, infrastructure }: Given<ProvisionInput, { zone: DnsZone; infrastructure: Infrastructure }>,
      step: StepContext,
    ): Promise<Changes> => ensureRecords(work(input, step), zone, infrastructure),

    ensurePermittedNetwork: (
      { input, zone, vpcId }: Given<ProvisionInput, { zone: DnsZone; vpcId: string }>,
      step: StepContext,
    ): Promise<Changes> => permitNetwork(work(input, step), zone, vpcId),

    ensureSecurityRules: (
      { input, vpcId }: Given<ProvisionInput, { vpcId: string }>,
      step: StepContext,
    ): Promise<Changes> => ensureRules(work(input, step), vpcId),

    awaitMachineAddresses: ({ input }: Given<ProvisionInput>, { signal }: StepContext): Promise<Bootstrap> =>
      readBootstrap(openKube, input, signal),

    async resolveWorkspace(
      { input, workspace }: Given<ProvisionInput, { workspace?: WorkspaceRef }>,
      step: StepContext,
    ): Promise<string> {
      return (await requireWorkspace(work(input, step), workspace)).crn;
    },

    ensureSshKey: (
      { input, workspaceCRN }: Given<ProvisionInput, { workspaceCRN: string }>,
      step: StepContext,
    ): Promise<Changes> => ensureKey(work(input, step), workspaceCRN),

    async addBootstrapMember(
      {
        input,
        balancerId,
        address,
        vpcId,
      }: Given<ProvisionInput, { balancerId: string; address: string; vpcId?: string }>,
      step: StepContext,
    ): Promise<Changes> {
      const adding = work(input, step);
      const noted = await noteBootstrap(adding, vpcId ?? (await requireInfrastructure(adding)).vpcId, address);
      return together(noted, await addBootstrap(adding, balancerId, address));
    },

    async findBootstrapAddress({ input }: Given<Teardown>, step: StepContext): Promise<string | undefined> {
      return (await bootstrapAddress(openKube, input, step.signal)) ?? notedBootstrap(work(input, step));
    },

    async awaitBootstrapDeletion(
      { input, address }: Given<RemoveBootstrapInput, { address?: string }>,
      { signal }: StepContext,
    ): Promise<void> {
      await expectBootstrapGone(openKube, input, signal);
      if (address) return;
      throw blocked(
        'BootstrapAddressUnknown',
        `IBMPowerVSMachine ${namesOf(input).bootstrap} is gone, and no provision has noted its address`,
        {
          fix: 'Run the command again with --bootstrap-address.',
        },
      );
    },

    async removeBootstrapMembers(
      { input, address, forget }: Given<Teardown, { address?: string; forget?: boolean }>,
      step: StepContext,
    ): Promise<Changes> {
      const removed = await removeBootstrap(work(input, step), address);
      return forget ? together(removed, await forgetBootstrap(work(input, step))) : removed;
    },

    async removeApiRecords({ input }: Given<DestroyInput>, step: StepContext): Promise<Changes> {
      const zone = await findZone(work(input, step));
      return zone
        ? removeRecords(work(input, step), zone)
        : { writes: [], left: [`the records, if any: no DNS zone ${input.baseDomain} was found`] };
    },

    async removePermittedNetwork({ input }: Given<DestroyInput>, step: StepContext): Promise<Changes> {
      const zone = await findZone(work(input, step));
      return zone ? removeNetwork(work(input, step), zone) : { writes: [], left: [] };
    },

    removeSecurityRules: ({ input }: Given<DestroyInput>, step: StepContext): Promise<Changes> =>
      removeRules(work(input, step)),

    removeSshKey: ({ input }: Given<DestroyInput>, step: StepContext): Promise<Changes> => removeKey(work(input, step)),
  });
}
