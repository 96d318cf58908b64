import { isPaused, storedOutcome } from '../../api/outcome.js';
import { blocked, isProblem, waiting, type ProblemFacts } from '../../api/problem.js';
import {
  pxeOutcomeSchema,
  type BootConfiguration,
  type BootImage,
  type Layers,
  type PxeOutcome,
  type PxeSettings,
  type Server,
  type ServerBootConfiguration,
} from '../../api/pxe/index.js';
import { hashOf } from '../../clients/hash.js';
import { layersServedBy } from './children.js';
import { conditionOf, saysReady } from './conditions.js';
import { rolesOf, suffice } from './layers.js';
import type { BootObjects } from './objects.js';
import { payloadOf } from './payload.js';
import { allowedImage } from './urls.js';

/** By Redfish's name for the instruction set. */
const architectures = new Map([
  ['x86-64', 'amd64'],
  ['ARM-A64', 'arm64'],
]);

export function revisionOf({ metadata }: ServerBootConfiguration): string {
  return `${metadata.uid}/${metadata.generation}`;
}

export function outcomeOn(sbc: ServerBootConfiguration): PxeOutcome | undefined {
  return storedOutcome(sbc, pxeOutcomeSchema);
}

/** All that a pass needs to know, with nothing of the Secret's content. */
export function describeConfiguration(
  sbc: ServerBootConfiguration,
  objects: BootObjects,
  settings: PxeSettings,
): BootConfiguration {
  const { namespace = '', name } = sbc.metadata;
  const { server } = objects;
  const { modes, serviceUrl, imageServerUrl } = settings;
  const ignitionSecret = sbc.spec?.ignitionSecretRef?.name || undefined;
  const { problem: payloadProblem, warnings } = payloadOf({ namespace, name: ignitionSecret }, objects.secrets[0]);
  const architecture =
    server?.status?.processors?.map(({ instructionSet = '' }) => architectures.get(instructionSet)).find(Boolean) ??
    settings.architecture;
  const facts = {
    revision: revisionOf(sbc),
    architecture,
    machine: machineOf(server),
    obstacle: obstacleOf(sbc, server, settings),
    payloadProblem,
    warnings,
  };
  const known = knownImage(sbc, architecture);
  const adoptable = adoptableLayers(sbc, objects, settings);
  const unfounded = modes.some(
    (mode) => !saysReady(sbc, mode) || !(conditionOf(sbc, mode) ?? suffice(adoptable, mode)),
  );
  return {
    ...facts,
    handMade: false,
    ref: { namespace, name },
    // The routes read the payload afresh, so only the verdict on it counts here, and no hash of a secret is stored.
    inputs: hashOf([facts, modes, serviceUrl, imageServerUrl]),
    paused: isPaused(sbc),
    image: sbc.spec?.image ?? '',
    ignitionSecret,
    staleReady: sbc.status?.state === 'Ready' && unfounded,
    known,
    adoptable,
    needsResolving: !modes.every((mode) => suffice(known.layers, mode)),
  };
}

function machineOf(server: Server | undefined): BootConfiguration['machine'] {
  const interfaces = (server?.status?.networkInterfaces ?? []).map(({ ips = [], ip, macAddress }) => ({
    ips: ips.length > 0 || !ip ? ips : [ip],
    macs: macAddress ? [macAddress] : [],
  }));
  return {
    uuid: server?.spec?.systemUUID ?? '',
    ips: interfaces.flatMap(({ ips }) => ips),
    identifiers: interfaces.flatMap(({ ips, macs }) => [...ips, ...macs]),
  };
}

function obstacleOf(
  sbc: ServerBootConfiguration,
  server: Server | undefined,
  settings: PxeSettings,
): ProblemFacts | undefined {
  if (!settings.serviceUrl) {
    const fix = 'Start it with --service-url, the address at which machines reach --listen.';
    return blocked('ServiceUrlMissing', 'The worker has no service URL', { fix }).facts;
  }
  const name = JSON.stringify(sbc.spec?.serverRef?.name?.slice(0, 253) ?? '');
  if (!server) {
    return waiting('ServerMissing', `The Server ${name} does not exist`, {
      fix: 'Create it, or correct spec.serverRef.',
    }).facts;
  }
  if (!server.spec?.systemUUID) {
    return waiting('ServerIncomplete', `The Server ${name} has no spec.systemUUID`, { fix: 'Set it.' }).facts;
  }
  try {
    allowedImage(sbc.spec?.image ?? '', settings);
    return undefined;
  } catch (error) {
    if (isProblem(error)) return error.facts;
    throw error;
  }
}

/** When discovery finds another architecture, the layers are picked again from the same index. */
function knownImage(sbc: ServerBootConfiguration, architecture: string): BootImage {
  const pinned = outcomeOn(sbc)?.pinned;
  if (pinned?.revision !== revisionOf(sbc)) return { layers: {} };
  return { digest: pinned.digest, layers: pinned.architecture === architecture ? pinned.layers : {} };
}

function adoptableLayers(sbc: ServerBootConfiguration, { children }: BootObjects, settings: PxeSettings): Layers {
  const ours = outcomeOn(sbc)?.pinned?.layers ?? {};
  const adoptable: Layers = {};
  for (const mode of settings.modes) {
    const layers = layersServedBy(children[mode], sbc, mode, settings);
    // A UKI's URL names no tag, so only the configuration's own state vouches for it.
    if (!layers || (mode === 'http' && !saysReady(sbc, mode))) continue;
    if (rolesOf(mode).some((role) => layers[role] !== ours[role])) Object.assign(adoptable, layers);
  }
  return adoptable;
}
