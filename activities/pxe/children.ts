import { isDeepStrictEqual } from 'node:util';
import { ownerReferenceTo, refOf, type Manifest, type OwnerReference } from '../../api/kubernetes.js';
import {
  bootModes,
  serverBootConfigurations,
  type BootConfig,
  type BootConfigSpec,
  type BootConfiguration,
  type BootMode,
  type BootStatus,
  type Layers,
  type PxeSettings,
  type ServerBootConfiguration,
} from '../../api/pxe/index.js';
import { parseReference } from '../../clients/oci/index.js';
import { rolesOf, suffice } from './layers.js';
import { addressIn, baseOf, isLayerOf, layerUrl, urlFields } from './urls.js';

/** Undefined for a boot config that was made by hand. */
export function ownerOf({ metadata }: BootConfig): OwnerReference | undefined {
  return metadata.ownerReferences?.find(({ kind }) => kind === serverBootConfigurations.kind);
}

/** The layers of a Ready child, if it is this configuration's and all its URLs lead into the image that it names now. */
export function layersServedBy(
  child: BootConfig | undefined,
  owner: ServerBootConfiguration,
  mode: BootMode,
  settings: PxeSettings,
): Layers | undefined {
  if (child?.status?.state !== 'Ready' || ownerOf(child)?.uid !== owner.metadata.uid) return undefined;
  const layers: Layers = {};
  for (const role of rolesOf(mode).filter((each) => child.spec?.[urlFields[each]])) {
    const address = addressIn(child.spec, role, settings);
    if (!address || !isLayerOf(address, owner.spec?.image ?? '')) return undefined;
    layers[role] = address.digest;
  }
  return suffice(layers, mode) ? layers : undefined;
}

export interface ChildPlan {
  mode: BootMode;
  owner: ServerBootConfiguration;
  live: BootConfig | undefined;
  config: BootConfiguration;
  layers: Layers;
  settings: PxeSettings;
}

/** What to apply, and the fields that this changes. Undefined when the child is as it should be. */
export function childChange(plan: ChildPlan): { manifest: Manifest; fields: string[] } | undefined {
  const { mode, owner, live } = plan;
  const spec = wantedSpec(plan);
  const filled = (value: unknown): unknown => (value === '' || isDeepStrictEqual(value, []) ? undefined : value);
  const fields = (Object.keys(spec) as (keyof BootConfigSpec)[])
    .filter((field) => !isDeepStrictEqual(filled(live?.spec?.[field]), filled(spec[field])))
    .map((field) => `spec.${field}`);
  if (!live || ownerOf(live)?.uid !== owner.metadata.uid) fields.push('metadata.ownerReferences');
  if (fields.length === 0) return undefined;

  const { apiVersion, kind } = bootModes[mode].kind;
  const ownerReferences = [{ ...ownerReferenceTo(owner), controller: true, blockOwnerDeletion: true }];
  return { manifest: { apiVersion, kind, metadata: { ...refOf(owner), ownerReferences }, spec }, fields };
}

/** A field that is undefined is ours, and must be absent. */
function wantedSpec({ mode, live, config, layers, settings }: ChildPlan): BootConfigSpec {
  const { uuid, ips, identifiers } = config.machine;
  const spec: BootConfigSpec = {
    systemUUID: uuid,
    ...(mode === 'ipxe' ? { systemIPs: ips } : { networkIdentifiers: identifiers }),
    ignitionSecretRef: config.ignitionSecret ? { name: config.ignitionSecret } : undefined,
  };
  for (const role of rolesOf(mode)) {
    const digest = layers[role];
    const old = addressIn(live?.spec, role, settings);
    // boot-operator has spelled the same URL in several ways.
    const same = old && old.digest === digest && old.base === baseOf(role, settings) && isLayerOf(old, config.image);
    spec[urlFields[role]] = same
      ? live?.spec?.[urlFields[role]]
      : digest && layerUrl(role, parseReference(config.image), digest, settings);
  }
  return spec;
}

/** Some CRDs prune `observedGeneration`, so its absence is no reason to write. */
export function childStatusChange({ metadata, status }: BootConfig, state: 'Ready' | 'Error'): BootStatus | undefined {
  const current = (status?.observedGeneration ?? metadata.generation) === metadata.generation;
  return status?.state === state && current ? undefined : { state, observedGeneration: metadata.generation };
}
