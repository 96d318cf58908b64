/** Notes what kubeadm has written for us, so as to stop at what a person has changed since rather than undo it. */
import { configMaps, type ConfigMap } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { WRITTEN } from '../host/files.js';
import { RECORD } from '../host/record.js';
import { withClusterOf } from '../site/control-plane.js';
import type { HostStep } from '../site/machine/checks.js';
import { siteOf } from '../site/machine/state.js';

const MANIFESTS = '/etc/kubernetes/manifests';
const COPIES = `${RECORD}/manifests`;

const kubeadmConfig = { namespace: 'kube-system', name: 'kubeadm-config' };
const writtenAnnotation = 'slipway.dev/written';

/** For the end of a script in which kubeadm has succeeded. */
export const NOTE_MANIFESTS = sh`
  mkdir -p ${COPIES}
  cp ${MANIFESTS}/etcd.yaml ${MANIFESTS}/kube-apiserver.yaml ${MANIFESTS}/kube-controller-manager.yaml ${MANIFESTS}/kube-scheduler.yaml ${COPIES}`;

const hashOfData = ({ data }: ConfigMap): string => hashOf(data, 12);

export async function noteConfiguration(cluster: Kube): Promise<void> {
  await cluster.update(configMaps, kubeadmConfig, (live) => ({
    metadata: { annotations: { [writtenAnnotation]: hashOfData(live) } },
  }));
}

export async function refuseHandWork(step: HostStep, machine: SiteMachine, session: Session): Promise<void> {
  const { kube, seen, signal } = step;
  const again = 'and run the command again';
  const script = sh`
    cd ${MANIFESTS} 2>/dev/null || exit 0
    for name in *; do
      case $name in
        etcd.yaml | kube-apiserver.yaml | kube-controller-manager.yaml | kube-scheduler.yaml)
          [ ! -e ${COPIES}/"$name" ] || [ "$(cat "$name")" = "$(cat ${COPIES}/"$name")" ] || echo "changed $name" ;;
        *) [ ! -e "$name" ] || [ -e ${WRITTEN + MANIFESTS}/"$name" ] || echo "added $name" ;;
      esac
    done`;
  const found = [...(await session.run('look for changes by hand', script)).matchAll(/^(changed|added) (.*)$/gm)];
  for (const [, how, name] of found) {
    const path = `${MANIFESTS}/${name}`;
    if (how === 'changed') {
      throw blocked('ChangedByHand', `${path} on ${session.where} was changed by hand, and kubeadm would undo that`, {
        fix: `Put the change into clusterConfiguration, delete the copy ${COPIES}/${name}, ${again}.`,
      });
    }
    if (seen.operation === 'Replace') {
      throw blocked('ChangedByHand', `${path} on ${session.where} is not slipway's, and a reset would delete it`, {
        fix: `Move it away, ${again}.`,
      });
    }
  }
  if (seen.operation !== 'Configure') return;

  const live = await withClusterOf(kube, siteOf(machine), machine.spec, signal, async (cluster) => {
    // Another member's upgrade may be writing it just now.
    return machine.spec.operation?.turn ? cluster.get(configMaps, kubeadmConfig) : undefined;
  });
  const written = live?.metadata.annotations?.[writtenAnnotation];
  if (!live || !written || written === hashOfData(live)) return;
  throw blocked('ChangedByHand', 'The ConfigMap kube-system/kubeadm-config was changed by hand', {
    fix: `Put the change into clusterConfiguration, take the annotation ${writtenAnnotation} off it, ${again}.`,
  });
}
