/** Brings objects to their manifests. One that cannot be written holds up no other. */
import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf, type Kind, type KubeObject, type Manifest } from '../../api/kubernetes.js';
import { isProblem, waiting, type ProblemFacts } from '../../api/problem.js';
import { repairAnnotation } from '../../api/site/addons.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Kube, LocatedManifest } from '../../clients/kubernetes/index.js';
import { asSent } from '../../clients/kubernetes/manifests.js';
import { hasDrifted, withoutControlled } from './drift.js';

/** What tells one object from another. */
export type ObjectId = Pick<Manifest, 'apiVersion' | 'kind'> & { metadata: { name: string; namespace?: string } };

export interface ObjectResult extends LocatedManifest {
  /** What was done, or would be in a dry run. */
  change?: 'create' | 'change';
  live?: KubeObject;
  problem?: ProblemFacts;
}

export interface Applying {
  manager: string;
  /** For objects that name none. */
  namespace: string;
  dryRun?: boolean;
  /** The manifest as it is to be sent, or nothing to leave the object alone. */
  prepare(manifest: Manifest, live: KubeObject | undefined): { manifest: Manifest; isNew: boolean } | undefined;
}

const requestsAtOnce = 16;

/** What others need comes first, and what would stand in their way until its pods run comes last. */
const stages = [
  /^(Namespace|CustomResourceDefinition)$/,
  /^(ServiceAccount|Secret|ConfigMap|(Cluster)?Role|\w+Class|LimitRange|ResourceQuota)$/,
  /^((Cluster)?RoleBinding|Service|PersistentVolume(Claim)?)$/,
  /^(?!\w+WebhookConfiguration$|APIService$)/,
  /^/,
];

export function stageOf({ kind }: ObjectId): number {
  return stages.findIndex((pattern) => pattern.test(kind));
}

export function labelOfObject({ kind, metadata }: ObjectId): string {
  return `${kind} ${keyOf(metadata)}`;
}

/** The cluster's kinds and objects, as one pass sees them. */
export class Objects {
  readonly #cluster: Kube;
  readonly #kinds = new Map<string, Promise<Kind | undefined>>();

  constructor(cluster: Kube) {
    this.#cluster = cluster;
  }

  /** The same for all versions of a kind. An object of a kind that is not served counts as having a namespace. */
  async keyOf(id: ObjectId, namespace: string): Promise<string> {
    const kind = await this.kindOf(id).catch((error: unknown) => void problemOf(error));
    const scope = kind?.namespaced === false ? '' : (id.metadata.namespace ?? namespace);
    return [id.apiVersion.replace(/\/?[^/]+$/, ''), id.kind, scope, id.metadata.name].join('/');
  }

  kindOf({ apiVersion, kind }: ObjectId): Promise<Kind | undefined> {
    const key = `${apiVersion} ${kind}`;
    const found = this.#kinds.get(key) ?? this.#cluster.findKind(apiVersion, kind);
    this.#kinds.set(key, found);
    return found;
  }

  /** Undefined if it, or its whole kind, is gone. */
  async find(id: ObjectId, namespace: string): Promise<{ kind: Kind; live: KubeObject } | undefined> {
    const kind = await this.kindOf(id);
    const live = kind && (await this.#cluster.get(kind, asSent(id, kind, namespace).metadata));
    return kind && live && { kind, live };
  }

  /** Writes those that are missing, new or have drifted. */
  async apply(manifests: LocatedManifest[], applying: Applying): Promise<ObjectResult[]> {
    const results: ObjectResult[] = manifests.map((each) => ({ ...each }));
    for (const stage of stages.keys()) {
      const due = results.filter(({ manifest }) => stageOf(manifest) === stage);
      const absent = await this.#surelyAbsent(due, applying.namespace);
      await forEachAtOnce(due, requestsAtOnce, (result) =>
        this.#applyOne(result, absent.has(result), applying).catch((error: unknown) => {
          result.problem = problemOf(error);
        }),
      );
      if (stage === 0 && !applying.dryRun) await this.#awaitKinds(due);
    }
    return results;
  }

  async #applyOne(result: ObjectResult, isAbsent: boolean, applying: Applying): Promise<void> {
    const { manager, namespace, dryRun } = applying;
    const kind = await this.kindOf(result.manifest);
    if (!kind) {
      const { apiVersion, kind: name } = result.manifest;
      throw waiting('KindNotServed', `The API server has no kind ${name} in ${apiVersion}`, {
        fix: 'It is applied once its CRD is there. If none is coming, check the spelling.',
      });
    }
    result.manifest = asSent(withoutStringData(result.manifest), kind, namespace);
    const live = isAbsent ? undefined : await this.#cluster.get(kind, result.manifest.metadata);
    result.live = live;
    if (live?.metadata.deletionTimestamp)
      throw waiting('Terminating', 'It is being deleted', { fix: 'It is made anew once it is gone.' });
    const prepared = applying.prepare(result.manifest, live);
    if (!prepared) return;
    const wanted = withoutControlled(prepared.manifest, live);
    const repairs = wanted.metadata.annotations?.[repairAnnotation] !== 'false';
    if (live && !prepared.isNew && !(repairs && hasDrifted(wanted, live, manager))) return;
    if (!dryRun) result.live = await this.#cluster.apply(kind, wanted, { manager });
    result.change = live ? 'change' : 'create';
  }

  /** Where many objects have one kind and namespace, one list saves a request for each that is missing. */
  async #surelyAbsent(results: ObjectResult[], fallback: string): Promise<Set<ObjectResult>> {
    const groups = new Map<string, [ObjectResult, ...ObjectResult[]]>();
    for (const result of results) {
      const { apiVersion, kind, metadata } = result.manifest;
      const key = `${apiVersion} ${kind} ${metadata.namespace}`;
      if (!groups.get(key)?.push(result)) groups.set(key, [result]);
    }
    const absent = new Set<ObjectResult>();
    for (const group of [...groups.values()].filter(({ length }) => length >= 10)) {
      const [{ manifest }] = group;
      try {
        const kind = await this.kindOf(manifest);
        if (!kind) continue;
        const namespace = manifest.metadata.namespace ?? fallback;
        const listed = await this.#cluster.list(kind, { namespace, metadataOnly: true });
        const names = new Set(listed.map(({ metadata }) => metadata.name));
        for (const result of group) if (!names.has(result.manifest.metadata.name)) absent.add(result);
      } catch (error) {
        // Each object then meets the problem itself.
        problemOf(error);
      }
    }
    return absent;
  }

  /** A kind is served a moment after its CRD is written. */
  async #awaitKinds(results: ObjectResult[]): Promise<void> {
    const crds = results.filter(({ change, manifest }) => change && manifest.kind === 'CustomResourceDefinition');
    const deadline = Date.now() + 10_000;
    for (const { manifest } of crds) {
      const { group, names, versions } = manifest.spec as {
        group: string;
        names: { kind: string };
        versions: { name: string; served: boolean }[];
      };
      const version = versions.find(({ served }) => served)?.name;
      while (version && Date.now() < deadline && !(await this.#cluster.findKind(`${group}/${version}`, names.kind)))
        await sleep(100);
    }
    if (crds.length > 0) this.forgetKinds();
  }

  /** After something may have added CRDs. */
  forgetKinds(): void {
    this.#kinds.clear();
  }
}

/** The problem of one object or entry. What concerns the whole cluster is thrown on. */
export function problemOf(error: unknown): ProblemFacts {
  if (!isProblem(error)) throw error;
  const { facts } = error;
  if (['KubernetesUnreachable', 'KubernetesCertificate', 'Unauthorized'].includes(facts.reason)) throw error;
  if (['Invalid', 'TooLarge'].includes(facts.reason))
    return { ...facts, reason: 'InvalidInput', fix: 'Correct that object and apply again.' };
  if (facts.kind === 'fault' && facts.message.includes('failed calling webhook'))
    return { ...facts, kind: 'waiting', reason: 'WebhookNotReady', fix: 'It is applied once the webhook answers.' };
  return facts;
}

/** The server does not keep `stringData`, so nobody could tell that it has drifted. */
function withoutStringData(manifest: Manifest): Manifest {
  const { stringData, ...rest } = manifest;
  const texts = Object.entries((manifest.kind === 'Secret' && stringData) || {});
  if (texts.length === 0 || !texts.every(([, text]) => typeof text === 'string')) return manifest;
  const encoded = texts.map(([key, text]) => [key, Buffer.from(text as string).toString('base64')]);
  return { ...rest, data: { ...(manifest.data as object), ...Object.fromEntries(encoded) } };
}
