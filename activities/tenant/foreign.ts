/** Telling slipway's objects from those that it found in a cluster. Nothing here does I/O. */
import type { KubeObject } from '../../api/kubernetes.js';
import { addonLabel, type Goal } from './changes.js';

/** kubeadm writes an object whole, so one that it has written since loses the mark. */
const madeBy = 'slipway.dev/made-by';

/** A join needs neither, and each gives wide rights. */
const adminBindings = ['kubeadm:cluster-admins', 'kubeadm:apiserver-kubelet-client'];

export function marked(goal: Goal): Goal {
  const { metadata } = goal.manifest;
  const annotations = { ...metadata.annotations, [madeBy]: 'site' };
  return { ...goal, manifest: { ...goal.manifest, metadata: { ...metadata, annotations } } };
}

/** The first release left no mark, but the API server's record of who wrote what. */
function isForeign({ metadata }: KubeObject): boolean {
  if (metadata.annotations?.[madeBy]) return false;
  const { managedFields = [] } = metadata as { managedFields?: { manager?: string }[] };
  const managers = managedFields.map(({ manager }) => manager);
  return !managers.includes('slipway') || managers.includes('kubeadm');
}

/** Leaves out what somebody else made. An add-on is one piece: if any of it is theirs, all of it is. */
export function sparingForeign(found: Map<Goal, KubeObject | undefined>): { goals: Goal[]; foreign: number } {
  const addonOf = ({ manifest }: Goal): string | undefined => manifest.metadata.labels?.[addonLabel];
  const theirs = [...found].flatMap(([goal, live]) => (live && isForeign(live) ? goal : []));
  const theirAddons = new Set(theirs.flatMap((goal) => addonOf(goal) ?? []));
  const isKubeadms = theirs.some(({ manifest }) => manifest.metadata.name === 'kubeadm-config');
  const goals = [...found.keys()].filter(
    (goal) =>
      !theirs.includes(goal) &&
      !theirAddons.has(addonOf(goal) ?? '') &&
      !(isKubeadms && !found.get(goal) && adminBindings.includes(goal.manifest.metadata.name)),
  );
  return { goals, foreign: theirs.length };
}
