import { expect, test } from 'vitest';
import { readinessOf } from '../../activities/host/kube-node.js';
import { nodes } from '../../api/node/objects.js';
import { issue, makeAuthority } from '../../clients/certificates.js';
import { embeddedContext, Kube } from '../../clients/kubernetes/index.js';
import { toYaml } from '../../clients/yaml.js';
import { labFor, REGISTRY } from '../control-plane/lab.js';
import { BRIDGE_NETWORK, GUEST_KUBELET } from '../support/hosts/index.js';
import { eventually } from '../support/stack.js';
import { createInstance, idOf, startManagement } from './fixtures.js';

const apiVersion = 'kubeadm.k8s.io/v1beta4';
const lifeMs = 86_400_000;

test(
  'a KKInstance that is the first control plane runs `kubeadm init` once, though its worker is killed meanwhile',
  { timeout: 900_000 },
  async (context) => {
    const [lab, stack] = await Promise.all([labFor(context, ['first']), startManagement()]);
    context.onTestFinished(() => stack.stop());
    const guest = lab.guests.first!;
    const { address, port, internalAddress } = guest;
    const { kubernetesVersion, hosts } = lab.spec;

    // What Cluster API's control plane provider makes.
    const ca = await makeAuthority({ name: 'kubernetes', lifeMs });
    const admin = await issue(ca, { name: 'admin', organization: 'system:masters', lifeMs });
    const server = `https://127.0.0.1:${await lab.network.reach(internalAddress, 6443)}`;
    const kubeconfig = toYaml({
      clusters: [{ name: 'it', cluster: { server, 'certificate-authority-data': btoa(ca.cert) } }],
      users: [
        { name: 'it', user: { 'client-certificate-data': btoa(admin.cert), 'client-key-data': btoa(admin.key) } },
      ],
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      'current-context': 'it',
    });
    const documents = [
      {
        apiVersion,
        kind: 'InitConfiguration',
        localAPIEndpoint: { advertiseAddress: internalAddress },
        nodeRegistration: { ignorePreflightErrors: ['SystemVerification'] },
        skipPhases: ['addon'],
      },
      {
        apiVersion,
        kind: 'ClusterConfiguration',
        kubernetesVersion,
        imageRepository: REGISTRY,
        apiServer: { certSANs: ['127.0.0.1'] },
      },
      {
        apiVersion: 'kubelet.config.k8s.io/v1beta1',
        kind: 'KubeletConfiguration',
        ...GUEST_KUBELET,
        resolvConf: '/etc/resolv.conf',
      },
    ];
    const write_files = [
      { path: '/etc/kubernetes/pki/ca.crt', content: ca.cert },
      { path: '/etc/kubernetes/pki/ca.key', content: ca.key, permissions: '0600' },
      { path: '/etc/cni/net.d/10-test.conflist', content: BRIDGE_NETWORK },
      { path: '/run/kubeadm/kubeadm.yaml', content: documents.map(toYaml).join('---\n') },
      { path: '/run/cluster-api/placeholder', content: 'Makes the folder.' },
    ];
    const init = 'kubeadm init --config /run/kubeadm/kubeadm.yaml';
    const runcmd = [`echo init >>/root/inits; ${init} && echo success > /run/cluster-api/bootstrap-success.complete`];

    const auth = { username: '', password: '', certsPath: '', insecureSkipVerify: false, plainHTTP: false };
    const worker = await stack.startWorker('node');
    await createInstance(stack, 'first', {
      spec: { address, internalAddress, auth: { port } },
      bootstrap: `#cloud-config\n${toYaml({ write_files, runcmd })}`,
      ssh: { privateKey: guest.credentials.privateKey },
      kubeconfig,
      version: kubernetesVersion,
      kkCluster: { ...hosts, registry: { ...hosts.registry, namespaceOverride: '', auth } },
      labels: { 'cluster.x-k8s.io/control-plane': '' },
    });
    await eventually(() => guest.sh('test -e /root/inits'), 300_000);
    await worker.kill('SIGKILL');
    await stack.startWorker('node');
    await stack.untilState(idOf('first'), 'Ready', 400_000);

    const cluster = Kube.of(embeddedContext(Buffer.from(kubeconfig), 'of the test'));
    context.onTestFinished(() => cluster.close());
    await expect.poll(async () => (await cluster.list(nodes)).map(readinessOf)).toEqual(['True']);
    expect(await guest.sh('cat /root/inits')).toBe('init');
    expect(await lab.voters('first')).toEqual(['first']);
  },
);
