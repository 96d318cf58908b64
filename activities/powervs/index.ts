import { Context } from '@temporalio/activity';
import { defaultPayloadConverter } from '@temporalio/common';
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
import { orElse } from '../runs.js';
import { asActivities, type StepContext } from '../steps.js';
import type { Work } from './converge.js';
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
}

/** A step's input: the workflow's, and what earlier steps found. */
type Given<Input, Found = unknown> = { input: Input } & Found;
type Teardown = RemoveBootstrapInput | DestroyInput;

export type PowerVSActivities = ReturnType<typeof createPowerVSActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createPowerVSActivities({ ibm, openKube }: PowerVSDependencies) {
  function work<Input extends PowerVSCluster>(input: Input, { signal, note }: StepContext): Work<Input> {
    const cloud = ibm.at({ vpcRegion: vpcRegionFor(input), zone: input.zone, requested: input.endpoints }, signal);
    return { cloud, input, signal, note };
  }

  return asActivities({
    async signInToIbmCloud({ input }: Given<PowerVSCluster>, step: StepContext): Promise<void> {
      await work(input, step).cloud.iam.accountId();
    },

    findDnsZone: ({ input }: Given<ProvisionInput>, step: StepContext): Promise<DnsZone> =>
      requireZone(work(input, step)),

    awaitInfrastructure: ({ input }: Given<ProvisionInput>, { signal }: StepContext): Promise<Infrastructure> =>
      readInfrastructure(openKube, input, signal),

    findInfrastructure: ({ input }: Given<ProvisionInput>, step: StepContext): Promise<Infrastructure> =>
      requireInfrastructure(work(input, step)),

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

    addBootstrapMember: (
      { input, balancerId, address }: Given<ProvisionInput, { balancerId: string; address: string }>,
      step: StepContext,
    ): Promise<Changes> => addBootstrap(work(input, step), balancerId, address),

    async findBootstrapAddress({ input }: Given<Teardown>, { signal }: StepContext): Promise<string | undefined> {
      return (await bootstrapAddress(openKube, input, signal)) ?? addressInEarlierRuns(input, signal);
    },

    async awaitBootstrapDeletion(
      { input, address }: Given<RemoveBootstrapInput, { address?: string }>,
      { signal }: StepContext,
    ): Promise<void> {
      await expectBootstrapGone(openKube, input, signal);
      if (address) return;
      throw blocked(
        'BootstrapAddressUnknown',
        `IBMPowerVSMachine ${namesOf(input).bootstrap} is gone, and no earlier run saw its address`,
        {
          fix: 'Run the command again with --bootstrap-address.',
        },
      );
    },

    removeBootstrapMembers: (
      { input, address }: Given<Teardown, { address?: string }>,
      step: StepContext,
    ): Promise<Changes> => removeBootstrap(work(input, step), address),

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

/** A pool member has no name to mark it as ours. Once Kubernetes is gone, only Temporal remembers whom we added. */
async function addressInEarlierRuns({ infraID }: PowerVSCluster, signal: AbortSignal): Promise<string | undefined> {
  const { workflow } = Context.current().client;
  for await (const { workflowId, runId } of workflow.list({ query: `WorkflowId = 'powervs/${infraID}'` })) {
    signal.throwIfAborted();
    const history = await orElse(workflow.getHandle(workflowId, runId).fetchHistory(), undefined);
    for (const event of history?.events ?? []) {
      const [payload] = event.activityTaskScheduledEventAttributes?.input?.payloads ?? [];
      const address =
        payload && defaultPayloadConverter.fromPayload<{ address?: string } | undefined>(payload)?.address;
      if (address) return address;
    }
  }
  return undefined;
}
