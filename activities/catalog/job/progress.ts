import { keyOf, type Condition, type Kind, type KubeObject, type Pod } from '../../../api/kubernetes.js';
import { blocked, fault, waiting, type Problem } from '../../../api/problem.js';

export interface Job extends KubeObject {
  status?: { conditions?: Condition[] };
}

export const jobs: Kind<Job> = { apiVersion: 'batch/v1', kind: 'Job', plural: 'jobs', namespaced: true };

export type JobProgress =
  | { state: 'rendered'; digest: string; bytes: number }
  | { state: 'rendering' }
  /** It may yet start; `problem` is what to say if that takes long. */
  | { state: 'starting'; problem: Problem }
  /** It will not start until something is mended. */
  | { state: 'stuck'; problem: Problem }
  /** This Job will give no output. */
  | { state: 'over'; problem: Problem };

const cannotStart = /ImagePull|ErrImage|InvalidImageName|CreateContainer/;

/**
 * opm has one exit code, and prints `render reference "IMAGE": STAGE: CAUSE`. The stage decides, not a word of the
 * cause, which may quote a broken catalog. Older releases pull with containerd, and name other stages.
 */
const pullStage =
  /^(?:[\d/]+ [\d:]+ )?render reference "[^"]+": (?:failed to pull image|error resolving (?:remote )?name|failed (?:to copy|to do request|commit)|httpReadSeeker)/m;
const diskTrouble =
  /^(?:[\d/]+ [\d:]+ )?(?:render reference "[^"]+": (?:create tempdir|failed to unpack image)|mkdir ).*no space left on device/m;
/** A pull that another attempt cannot mend. */
const unusableImage =
  /Source image rejected|no image found in (?:image index|manifest list)|unsupported (?:image-specific operation|.*media ?type|.*MIME type)/i;

function isPassing(said: string): boolean {
  return diskTrouble.test(said) || (pullStage.test(said) && !unusableImage.test(said));
}

export function progressOf(job: Job, pod: Pod | undefined): JobProgress {
  const name = `The unpack Job ${keyOf(job.metadata)}`;
  const describe = `See \`kubectl -n ${job.metadata.namespace} describe job,pod -l job-name=${job.metadata.name}\` and the Job's events.`;
  const [render, hold] = [pod?.status?.initContainerStatuses, pod?.status?.containerStatuses].map(
    (list) => list?.[0]?.state,
  );
  const again = { fix: 'A new Job will be made.', retryAfterMs: 10_000 };

  if (render?.terminated && render.terminated.exitCode !== 0) {
    const { exitCode, reason, message } = render.terminated;
    const said = message?.trim() || (reason ?? 'it said nothing');
    const text = `${name} failed with exit code ${exitCode}: ${said}`;
    const killed = exitCode > 128;
    if (killed || isPassing(said)) return { state: 'over', problem: fault('UnpackError', text, again) };
    return {
      state: 'over',
      problem: blocked('UnpackError', text, {
        fix: 'Push a mended image, or choose another --opm-image and run `slipway sync`.',
      }),
    };
  }
  const end = job.status?.conditions?.find(
    ({ type, status }) => ['Complete', 'Failed'].includes(type) && status === 'True',
  );
  if (end || pod?.status?.phase === 'Failed' || hold?.terminated) {
    return {
      state: 'over',
      problem: fault(
        'UnpackInterrupted',
        `${name} ended before it was read: ${pod?.status?.message ?? end?.message ?? 'its pod stopped'}`,
        again,
      ),
    };
  }
  if (hold?.running && render?.terminated) {
    const [, sum, bytes] = /^([0-9a-f]{64}) +(\d+)\s*$/.exec(render.terminated.message ?? '') ?? [];
    if (sum) return { state: 'rendered', digest: `sha256:${sum}`, bytes: Number(bytes) };
    return { state: 'over', problem: fault('UnpackIncomplete', `${name} gave no checksum for its output`, again) };
  }
  if (render?.running) return { state: 'rendering' };

  const held = [render?.waiting, hold?.waiting].find((each) => cannotStart.test(each?.reason ?? ''));
  if (held) {
    const fix = 'Check --opm-image, and that the nodes can pull it.';
    return {
      state: 'stuck',
      problem: waiting('UnpackCannotStart', `${name} cannot start (${held.reason}): ${held.message ?? ''}`, { fix }),
    };
  }
  const unscheduled = pod?.status?.conditions?.find(
    ({ type, status }) => type === 'PodScheduled' && status === 'False',
  );
  const why = pod ? (unscheduled?.message ?? 'its pod is not running yet') : 'it has no pod';
  return {
    state: 'starting',
    problem: waiting('UnpackNotStarted', `${name} has not started: ${why}`, { fix: describe }),
  };
}
