import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf, pods, secrets, type ObjectRef } from '../../../api/kubernetes.js';
import { fault, isProblem, waiting } from '../../../api/problem.js';
import { exec, hasStatus, readSecretValue, type Kube } from '../../../clients/kubernetes/index.js';
import type { OpenSource } from '../content/source.js';
import type { PinnedCatalog } from '../publish.js';
import { jobSecretData } from './credentials.js';
import {
  catalogLabel,
  containers,
  jobName,
  jobSecretName,
  labelValue,
  outputPath,
  ownerOfJob,
  secretAnnotation,
  specAnnotation,
  unpackJob,
  type JobSettings,
} from './manifest.js';
import { jobs, progressOf, type Job } from './progress.js';

/** Where a Job's compressed output is, and what proves it whole. */
export interface Rendered {
  job: ObjectRef;
  pod: ObjectRef;
  digest: string;
  bytes: number;
}

const pieceBytes = 8 * 2 ** 20;
const patienceMs = 45_000;

/** The Jobs that run `opm render` in one cluster. */
export class UnpackJobs {
  readonly #kube: Kube;
  readonly #settings: JobSettings;

  constructor(kube: Kube, settings: JobSettings) {
    this.#kube = kube;
    this.#settings = settings;
  }

  /**
   * Leaves the catalog with one Job, for this digest. The name follows from both, so a retry finds a lost attempt's.
   * True if the Job is new.
   */
  async start(catalog: PinnedCatalog): Promise<boolean> {
    const { namespace, pullSecret, proxy = {} } = this.#settings;
    const logins =
      pullSecret && (await readSecretValue(this.#kube, { namespace, name: pullSecret }, '.dockerconfigjson'));
    const stringData = jobSecretData(proxy, logins?.toString());
    const wanted = unpackJob(catalog, this.#settings, Object.keys(stringData));
    const isWanted = ({ metadata }: Job): boolean =>
      metadata.annotations?.[specAnnotation] === wanted.metadata.annotations?.[specAnnotation];
    const existing = await this.#list(catalog.name);
    await this.#delete(existing.filter((job) => !isWanted(job)));
    if (existing.some(isWanted)) return false;
    try {
      if (Object.keys(stringData).length > 0) {
        const metadata = { namespace, name: jobSecretName(catalog.name), ownerReferences: [ownerOfJob(catalog)] };
        await this.#kube.delete(secrets, metadata);
        await this.#kube.create(secrets, { apiVersion: 'v1', kind: 'Secret', metadata, stringData });
      }
      await this.#kube.create(jobs, wanted);
      return true;
    } catch (error) {
      if (isProblem(error, 'NotFound')) {
        throw waiting('NamespaceMissing', `The namespace ${namespace}, where unpack Jobs run, does not exist`, {
          fix: 'Create it, or name another with --catalog-job-namespace.',
        });
      }
      if (!hasStatus(error, 409)) throw error;
      if ((await this.#list(catalog.name)).some(isWanted)) return true;
      throw waiting('JobNameTaken', `The Job ${keyOf(wanted.metadata)} exists, and is not this catalog's`, {
        fix: 'Delete it.',
      });
    }
  }

  /** Waits while the Job is getting on. Throws as soon as there is something to tell an operator. */
  async rendered(
    catalog: PinnedCatalog,
    signal: AbortSignal,
    note: (text: string) => void,
    onRendering: () => Promise<void>,
  ): Promise<Rendered> {
    const { namespace } = this.#settings;
    const ref = { namespace, name: jobName(catalog) };
    let announced = false;
    for (let activeAt = Date.now(); ; await sleep(500, undefined, { signal })) {
      const job = await this.#kube.get(jobs, ref);
      if (!job)
        throw waiting('UnpackInterrupted', `The unpack Job ${keyOf(ref)} was deleted`, {
          fix: 'A new Job will be made.',
        });
      // By the Job's uid: an earlier Job of the same name may have left a pod.
      const [pod] = await this.#kube.list(pods, { namespace, labelSelector: `controller-uid=${job.metadata.uid}` });
      const progress = progressOf(job, pod);
      if (progress.state === 'rendered' && pod)
        return {
          job: ref,
          pod: { namespace, name: pod.metadata.name },
          digest: progress.digest,
          bytes: progress.bytes,
        };
      // A Job that failed for good stays until its error is on record.
      if (progress.state === 'over' && progress.problem.facts.kind !== 'blocked') await this.#delete([job]);
      if (progress.state === 'over' || progress.state === 'stuck') throw progress.problem;
      if (progress.state === 'starting' && Date.now() - activeAt > patienceMs) throw progress.problem;
      if (progress.state === 'rendering') {
        if (!announced) await onRendering();
        announced = true;
        activeAt = Date.now();
      }
      note(`Job ${keyOf(ref)} is ${progress.state}`);
    }
  }

  /** A Job's output, once all of it has arrived and matches its checksum. */
  async open(rendered: Rendered, signal: AbortSignal): Promise<OpenSource> {
    const file = await this.#settings.cache
      .open(rendered.digest, (offset, stop) => this.#pieces(rendered, offset, stop), signal)
      .catch(async (error: unknown) => {
        if (!isProblem(error, 'DigestMismatch')) throw error;
        await this.#kube.delete(jobs, rendered.job);
        throw fault(
          'UnpackIncomplete',
          `The output of the unpack Job ${keyOf(rendered.job)} is cut short or damaged, so nothing was published`,
          {
            fix: 'A new Job will be made.',
            retryAfterMs: 5000,
          },
        );
      });
    return { source: { kind: 'render', name: 'the output of opm render', file }, close: () => file.close() };
  }

  async remove(catalog: string): Promise<void> {
    await this.#delete(await this.#list(catalog));
  }

  /** Through `exec`, which unlike a port of the pod needs no path through the network and shows the catalog to nobody else. */
  async *#pieces({ pod, bytes }: Rendered, offset: number, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    for (let position = offset; position < bytes;) {
      const command = ['sh', '-c', `tail -c +${position + 1} ${outputPath} | head -c ${pieceBytes}`];
      const piece = await exec(this.#kube, pod, containers.hold, command, signal);
      if (piece.length === 0) return;
      position += piece.length;
      yield piece;
    }
  }

  #list(catalog: string): Promise<Job[]> {
    return this.#kube.list(jobs, {
      namespace: this.#settings.namespace,
      labelSelector: `${catalogLabel}=${labelValue(catalog)}`,
    });
  }

  async #delete(doomed: Job[]): Promise<void> {
    for (const { metadata } of doomed) {
      const name = metadata.annotations?.[secretAnnotation];
      if (name?.startsWith('slipway-unpack-'))
        await this.#kube.delete(secrets, { namespace: metadata.namespace, name });
      await this.#kube.delete(jobs, metadata, { uid: metadata.uid });
    }
  }
}
