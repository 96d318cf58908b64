/** Real kubeadm as the oracle: its phases run in a root folder of their own, against an API server of their own. */
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Kube } from '../../clients/kubernetes/index.js';
import { parseYaml, toYaml } from '../../clients/yaml.js';
import { findProgram, startCluster } from '../../sandbox/index.js';
import { run } from '../support/hosts/root.js';
import { DUAL_STACK } from './support.js';

export const whyNoKubeadm =
  process.getuid?.() === 0 && process.platform === 'linux' ? undefined : 'kubeadm --rootfs needs root on Linux';

export interface KubeadmConfig {
  advertiseAddress?: string;
  cluster?: object;
  kubelet?: object;
  /** kubeadm takes kube-proxy's image from the cluster's repository and version, so that phase gets its own. */
  clusterForProxy?: object;
}

export async function versionOf(kubeadm: string) {
  return (await run(kubeadm, ['version', '-o', 'short'])).stdout.trim().replace(/[-+].*/, '');
}

function configText(version: string, { advertiseAddress = '192.0.2.10', cluster, kubelet }: KubeadmConfig) {
  const apiVersion = `kubeadm.k8s.io/${version.startsWith('v1.30.') ? 'v1beta3' : 'v1beta4'}`;
  const documents = [
    {
      apiVersion,
      kind: 'InitConfiguration',
      localAPIEndpoint: { advertiseAddress },
      nodeRegistration: { name: 'control-plane', criSocket: 'unix:///nonexistent.sock' },
    },
    { apiVersion, kind: 'ClusterConfiguration', kubernetesVersion: version, ...cluster },
    { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...kubelet },
  ];
  return documents.map(toYaml).join('---\n');
}

/** Two bare API servers with the same flags and one certificate authority: one for kubeadm, one for slipway. */
export async function startTwins() {
  const root = await mkdtemp(join(tmpdir(), 'slipway-kubeadm-'));
  const pki = (name: string) => join(root, 'etc/kubernetes/pki', name);
  const phase = (kubeadm: string, args: string, config = '/config.yaml') =>
    run(kubeadm, ['init', 'phase', ...args.split(' '), '--rootfs', root, '--config', config], { env: {} });

  const newest = await findProgram('kubeadm');
  const configure = async (cluster: object) =>
    writeFile(join(root, 'config.yaml'), configText(await versionOf(newest), { cluster }));
  await mkdir(pki(''), { recursive: true });
  await configure({ apiServer: { certSANs: ['127.0.0.1'] } });
  for (const name of ['ca', 'apiserver']) await phase(newest, `certs ${name}`);
  await writeFile(pki('chain.crt'), [await readFile(pki('apiserver.crt')), await readFile(pki('ca.crt'))]);

  const flags = {
    ...DUAL_STACK,
    'client-ca-file': pki('ca.crt'),
    'tls-cert-file': pki('chain.crt'),
    'tls-private-key-file': pki('apiserver.key'),
  };
  const start = async (name: string) => {
    const cluster = await startCluster({ dir: join(root, name), flags });
    return { ...cluster, kube: await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig }) };
  };
  const [theirs, ours] = await Promise.all([start('theirs'), start('ours')]);
  await configure({ controlPlaneEndpoint: new URL(theirs.url).host });
  for (const name of ['admin', 'super-admin']) await phase(newest, `kubeconfig ${name}`);
  // Up to 1.33, uploading the kubelet's configuration annotates the Node.
  const node = { name: 'control-plane', labels: { 'kubernetes.io/hostname': 'control-plane' } };
  await theirs.kube.create(
    { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false },
    { apiVersion: 'v1', kind: 'Node', metadata: node },
  );

  return {
    theirs,
    ours,
    /** Writes the configuration, and gives the function that runs the five phases. */
    async preparePhases(kubeadm: string, config: KubeadmConfig) {
      const version = await versionOf(kubeadm);
      const forProxy = { ...config, cluster: { ...config.cluster, ...config.clusterForProxy } };
      await writeFile(join(root, 'config.yaml'), configText(version, config));
      await writeFile(join(root, 'proxy.yaml'), configText(version, forProxy));
      const asAdmin = '--kubeconfig /etc/kubernetes/super-admin.conf';
      return async () => {
        // Without --kubeconfig, this one also binds kubeadm:cluster-admins.
        await phase(kubeadm, 'upload-config kubeadm');
        for (const name of ['upload-config kubelet', 'bootstrap-token', 'addon coredns'])
          await phase(kubeadm, `${name} ${asAdmin}`);
        await phase(kubeadm, `addon kube-proxy ${asAdmin}`, '/proxy.yaml');
      };
    },
    async stop() {
      await Promise.all([theirs, ours].flatMap((each) => [each.kube.close(), each.stop()]));
      await rm(root, { recursive: true, force: true });
    },
  };
}

const MARKS =
  /^(slipway\.dev\/|kubeadm\.kubernetes\.io\/component-config\.hash$|deployment\.kubernetes\.io\/revision$|deprecated\.daemonset\.template\.generation$)/;
const withoutMarks = (map: object = {}) => Object.fromEntries(Object.entries(map).filter(([key]) => !MARKS.test(key)));
const sorted = (list?: object[]) => list?.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));

/** Drops the values that mean "default". */
function pruned(value: any, zeros: unknown[]): any {
  if (Array.isArray(value)) return value.map((item) => pruned(item, zeros));
  if (value === null || typeof value !== 'object') return value;
  const entries = Object.entries(value).map(([key, inner]) => [
    key,
    pruned(inner, key === 'logging' ? [...zeros, 0, '0'] : zeros),
  ]);
  return Object.fromEntries(
    entries.filter(([, inner]) => ![null, '', '0s', ...zeros].includes(inner) && JSON.stringify(inner) !== '{}'),
  );
}

function normalisedValue(key: string, text: string, ownUrl: string) {
  if (key === 'Corefile') return text.replace(/\s+/g, ' ').trim();
  const document = pruned(
    parseYaml(key === 'kubeconfig' ? text.replace(ownUrl, 'ITS-OWN-URL') : text, key),
    key === 'config.conf' ? [0, '0', false] : [],
  );
  if (key !== 'ClusterConfiguration') return document;
  const { apiVersion, kind, clusterName, kubernetesVersion, controlPlaneEndpoint, imageRepository, networking } =
    document;
  return { apiVersion, kind, clusterName, kubernetesVersion, controlPlaneEndpoint, imageRepository, networking };
}

/** What is left of objects once everything that may differ between two clusters is taken out. */
export function normalised(objects: Record<string, any>, ownUrl: string) {
  const entries = Object.entries(objects).map(
    ([name, { metadata, status: _status, data, subjects, rules, ...rest }]) => {
      const values = Object.entries<string>(data ?? {}).filter(([key]) => !key.startsWith('jws-kubeconfig-'));
      return [
        name,
        {
          ...rest,
          labels: withoutMarks(metadata.labels),
          annotations: withoutMarks(metadata.annotations),
          subjects: sorted(subjects),
          rules: sorted(rules),
          data: Object.fromEntries(values.map(([key, text]) => [key, normalisedValue(key, text, ownUrl)])),
        },
      ];
    },
  );
  return Object.fromEntries(entries);
}
