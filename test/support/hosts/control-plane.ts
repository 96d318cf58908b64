import { createHash, X509Certificate } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { configMaps } from '../../../api/kubernetes.js';
import { Kube } from '../../../clients/kubernetes/index.js';
import { toYaml } from '../../../clients/yaml.js';
import { findProgram, startCluster } from '../../../sandbox/index.js';
import { supervise } from '../../../sandbox/process.js';
import { GATEWAY_ADDRESS, type TestNetwork } from './network.js';
import { run } from './root.js';

/** The API server, as guests reach it. */
export const ENDPOINT = `${GATEWAY_ADDRESS}:6443`;

/** What a kubelet needs in order to run in a user namespace, on a machine whose disk and swap are not its own. */
export const GUEST_KUBELET = {
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: ['none'],
  failSwapOn: false,
  evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' },
};

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

export async function kubernetesVersion(kubeadm?: string) {
  return (await run(kubeadm ?? (await findProgram('kubeadm')), ['version', '-o', 'short'])).stdout
    .trim()
    .replace(/[-+].*/, '');
}

/** A real API server that signs kubelets' certificates. It is bare until `makeJoinable` has run kubeadm's phases. */
export async function startControlPlane(network: TestNetwork) {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-control-plane-'));
  const at = (name: string) => join(dir, name);
  const ca = await makeCertificates(dir);
  const flags = {
    'enable-bootstrap-token-auth': 'true',
    'authorization-mode': 'Node,RBAC',
    'client-ca-file': at('authority.crt'),
    'tls-cert-file': at('chain.crt'),
    'tls-private-key-file': at('server.key'),
  };
  const cluster = await startCluster({ dir, flags });
  const port = Number(new URL(cluster.url).port);
  await network.expose(6443, port);
  const controllers = supervise({
    program: await findProgram('kube-controller-manager'),
    args: [
      `--kubeconfig=${cluster.kubeconfig}`,
      '--controllers=bootstrapsigner,csrapproving,csrsigning,nodelifecycle,serviceaccount,root-ca-cert-publisher',
      `--cluster-signing-cert-file=${at('authority.crt')}`,
      `--cluster-signing-key-file=${at('authority.key')}`,
      '--leader-elect=false',
      '--secure-port=0',
    ],
    logFile: at('kube-controller-manager.log'),
  });
  const kube = await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
  const version = await kubernetesVersion();
  const kubeadm = async (...args: string[]) =>
    (await run(await findProgram('kubeadm'), [...args, '--kubeconfig', cluster.kubeconfig])).stdout.trim();
  const publicKey = new X509Certificate(ca).publicKey.export({ type: 'spki', format: 'der' });

  return {
    kube,
    version,
    port,
    /** The text of an administrator's kubeconfig, for use outside the network. */
    kubeconfig: await readFile(cluster.kubeconfig, 'utf8'),
    caCertHash: `sha256:${createHash('sha256').update(publicKey).digest('hex')}`,
    createToken: () => kubeadm('token', 'create', '--config', at('kubeadm.yaml')),

    async makeJoinable(kubelet: object = GUEST_KUBELET) {
      const apiVersion = 'kubeadm.k8s.io/v1beta4';
      const documents = [
        {
          apiVersion,
          kind: 'InitConfiguration',
          localAPIEndpoint: { advertiseAddress: GATEWAY_ADDRESS },
          nodeRegistration: { name: 'control-plane', criSocket: 'unix:///nonexistent.sock' },
        },
        { apiVersion, kind: 'ClusterConfiguration', kubernetesVersion: version, controlPlaneEndpoint: ENDPOINT },
        {
          apiVersion: 'kubelet.config.k8s.io/v1beta1',
          kind: 'KubeletConfiguration',
          resolvConf: '/etc/resolv.conf',
          ...kubelet,
        },
      ];
      await writeFile(at('kubeadm.yaml'), documents.map(toYaml).join('---\n'));
      for (const phase of [['upload-config', 'kubeadm'], ['upload-config', 'kubelet'], ['bootstrap-token']]) {
        await kubeadm('init', 'phase', ...phase, '--config', at('kubeadm.yaml'));
      }
      await kube.update(configMaps, { namespace: 'kube-public', name: 'cluster-info' }, ({ data }) => ({
        data: { kubeconfig: data!.kubeconfig!.replace(cluster.url, `https://${ENDPOINT}`) },
      }));
    },

    async stop() {
      await Promise.all([kube.close(), controllers.kill(), cluster.stop()]);
      await rm(dir, { recursive: true, force: true });
    },
  };
}

async function makeCertificates(dir: string) {
  const request = (name: string, ...more: string[]) =>
    run(
      'openssl',
      [
        'req',
        '-x509',
        '-newkey',
        'rsa:2048',
        '-nodes',
        '-days',
        '7',
        '-subj',
        `/CN=${name}`,
        '-keyout',
        `${name}.key`,
        '-out',
        `${name}.crt`,
        ...more,
      ],
      { cwd: dir },
    );
  await request('authority');
  const extensions = [`subjectAltName=IP:127.0.0.1,IP:${GATEWAY_ADDRESS}`, 'basicConstraints=CA:FALSE'];
  await request(
    'server',
    '-CA',
    'authority.crt',
    '-CAkey',
    'authority.key',
    ...extensions.flatMap((each) => ['-addext', each]),
  );
  const [server, authority] = await Promise.all(
    ['server', 'authority'].map((name) => readFile(join(dir, `${name}.crt`), 'utf8')),
  );
  await writeFile(join(dir, 'chain.crt'), server! + authority!);
  return authority!;
}
