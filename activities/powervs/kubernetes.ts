import type {
  Bootstrap,
  IBMPowerVSMachine,
  Infrastructure,
  ProvisionInput,
  RemoveBootstrapInput,
} from '../../api/powervs/index.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import { withDeadline } from '../../clients/deadline.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { namesOf } from './names.js';
import { clusterOf, imageOf, machinesOf } from './objects.js';
import { addressOf, bootstrapOf, infrastructureOf } from './provider.js';

/**
 * Connects for one step, which closes the client. The installer writes its kubeconfig only when it starts its API
 * server, and anew for every install.
 */
export type OpenKube = () => Promise<Kube>;

/** An API server that cannot be asked may yet come, so that is a wait like any other. */
async function ask<T>(
  open: OpenKube,
  signal: AbortSignal,
  otherwise: string,
  read: (kube: Kube) => Promise<T>,
): Promise<T> {
  let kube: Kube | undefined;
  try {
    kube = await open();
    return await read(kube.within(signal));
  } catch (error) {
    if (!isProblem(error)) throw error;
    const {
      reason,
      message,
      fix = "Point the worker's KUBECONFIG at the API server that holds the Cluster API objects.",
    } = error.facts;
    throw waiting(reason, message, { fix: `${fix} If the installer has ended, ${otherwise}.` });
  } finally {
    await kube?.close();
  }
}

export async function readInfrastructure(
  open: OpenKube,
  input: ProvisionInput,
  signal: AbortSignal,
): Promise<Infrastructure> {
  const [cluster, image] = await ask(open, signal, 'add --repair', (kube) =>
    Promise.all([clusterOf(kube, input.infraID), imageOf(kube, namesOf(input).image)]),
  );
  return infrastructureOf(input, cluster, image);
}

export async function readBootstrap(open: OpenKube, input: ProvisionInput, signal: AbortSignal): Promise<Bootstrap> {
  return bootstrapOf(input, await ask(open, signal, 'add --repair', machinesOf));
}

function bootstrapMachine(
  open: OpenKube,
  input: RemoveBootstrapInput,
  signal: AbortSignal,
): Promise<IBMPowerVSMachine | undefined> {
  return ask(open, signal, 'give --bootstrap-address', async (kube) =>
    (await machinesOf(kube)).find(({ metadata }) => metadata.name === namesOf(input).bootstrap),
  );
}

/** Undefined also when Kubernetes does not answer soon. */
async function bootstrapMachineIfAny(
  open: OpenKube,
  input: RemoveBootstrapInput,
  signal: AbortSignal,
): Promise<IBMPowerVSMachine | undefined> {
  try {
    return await withDeadline(10_000, signal, (soon) => bootstrapMachine(open, input, soon));
  } catch {
    signal.throwIfAborted();
    return undefined;
  }
}

/** The machine's own address, else the given one. A slip there would take a master out of every pool. */
export async function bootstrapAddress(
  open: OpenKube,
  input: RemoveBootstrapInput,
  signal: AbortSignal,
): Promise<string | undefined> {
  const given = input.bootstrapAddress;
  const own = addressOf(await bootstrapMachineIfAny(open, input, signal));
  if (!given || !own || given === own) return own ?? given;
  throw blocked(
    'WrongBootstrapAddress',
    `IBMPowerVSMachine ${namesOf(input).bootstrap} has the address ${own}, not ${given}`,
    {
      fix: `Give --bootstrap-address ${own}.`,
    },
  );
}

/** The provider adds the members back while the machine exists. Whoever gives its address need not have Kubernetes. */
export async function expectBootstrapGone(
  open: OpenKube,
  input: RemoveBootstrapInput,
  signal: AbortSignal,
): Promise<void> {
  const machine = await (input.bootstrapAddress ? bootstrapMachineIfAny : bootstrapMachine)(open, input, signal);
  if (!machine || machine.metadata.deletionTimestamp) return;
  throw waiting('BootstrapStillExists', `IBMPowerVSMachine ${machine.metadata.name} still exists`, {
    fix: 'Once bootstrapping is complete, delete its Machine, as `openshift-install destroy bootstrap` does.',
  });
}
