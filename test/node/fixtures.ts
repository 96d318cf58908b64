/** A management cluster with KubeKey's objects, beside a lab of hosts. */
import { readdirSync } from 'node:fs';
import { kkInstances, nodes } from '../../api/node/objects.js';
import { toYaml } from '../../clients/yaml.js';
import { BRIDGE_NETWORK, ENDPOINT, startLab, type Guest } from '../support/hosts/index.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import { hasUpstream, upstream } from '../support/upstream.js';

export const KK = 'infrastructure.cluster.x-k8s.io/v1beta1';
export const JOIN =
  'kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml && echo success > /run/cluster-api/bootstrap-success.complete';
export const ref = (name: string) => ({ namespace: 'default', name });
export const idOf = (name: string) => `node/default/${name}`;
export const secret = (name: string, stringData: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: ref(name),
  stringData,
});

/** On upstream's CRDs where they are at hand, else on ours. */
export function startManagement() {
  if (!hasUpstream) return startStack({ crds: ['node'] });
  const files = readdirSync(upstream('node')).filter((name) => name.includes('.yaml'));
  return startStack({ crdFiles: files.map((name) => upstream('node', name)) });
}

export interface Objects {
  spec: object;
  /** The text of the bootstrap data. */
  bootstrap: string;
  ssh: object;
  kubeconfig?: string;
  version?: string;
  kkCluster?: object;
  clusterApi?: string;
  /** The Machine's. */
  labels?: object;
}

/** A KKInstance with a Cluster and owners of its own, all of one name. */
export async function createInstance(stack: Stack, name: string, given: Objects) {
  const capi = `cluster.x-k8s.io/${given.clusterApi ?? 'v1beta1'}`;
  const to = (kind: string) =>
    given.clusterApi === 'v1beta2' ? { apiGroup: KK.split('/')[0], kind, name } : { apiVersion: KK, kind, name };
  const owned = ({ apiVersion, kind, metadata }: any) => ({
    ...ref(name),
    labels: { 'cluster.x-k8s.io/cluster-name': name },
    ownerReferences: [{ apiVersion, kind, name, uid: metadata.uid }],
  });
  const bootstrap = { dataSecretName: `${name}-bootstrap` };
  const [machine] = await stack.apply(
    {
      apiVersion: capi,
      kind: 'Machine',
      metadata: { ...ref(name), labels: given.labels },
      spec: { clusterName: name, version: given.version ?? 'v1.34.3', bootstrap, infrastructureRef: to('KKMachine') },
    },
    { apiVersion: capi, kind: 'Cluster', metadata: ref(name), spec: { infrastructureRef: to('KKCluster') } },
    {
      apiVersion: KK,
      kind: 'KKCluster',
      metadata: ref(name),
      spec: {
        nodes: { auth: { secret: `${name}-ssh` }, instances: [{ name: 'peer', address: '192.0.2.7' }] },
        ...given.kkCluster,
      },
    },
  );
  await stack.apply(
    secret(`${name}-ssh`, given.ssh),
    secret(`${name}-bootstrap`, { value: given.bootstrap, format: 'cloud-config' }),
    ...(given.kubeconfig ? [secret(`${name}-kubeconfig`, { value: given.kubeconfig })] : []),
  );
  const [kkMachine] = await stack.apply({ apiVersion: KK, kind: 'KKMachine', metadata: owned(machine), spec: {} });
  await stack.apply({ apiVersion: KK, kind: 'KKInstance', metadata: owned(kkMachine), spec: { name, ...given.spec } });
}

export function instancesIn(stack: Stack) {
  const get = (name: string) => stack.kube.get(kkInstances, ref(name));
  const condition = async (name: string, type: string) =>
    (await get(name))?.status?.conditions?.find((each) => each.type === type);
  return {
    get,
    condition,
    /** Waits until a condition's message matches, and gives the condition. */
    shown: (name: string, type: string, pattern: RegExp) =>
      eventually(async () => {
        const found = await condition(name, type);
        if (!pattern.test(found?.message ?? ''))
          throw new Error(JSON.stringify(await get(name).then((it) => it?.status)));
        return found!;
      }),
    annotate: (name: string, annotations: object) =>
      stack.kube.patch(kkInstances, ref(name), { metadata: { annotations } }),
    gone: (name: string, timeout?: number) =>
      eventually(async () => {
        const left = await get(name);
        if (left) throw new Error(`${name} is still there: ${JSON.stringify(left.status)}`);
      }, timeout),
  };
}

export interface Bootstrap {
  token?: string;
  pre?: unknown[];
  post?: unknown[];
  files?: object[];
  join?: object;
}

export type World = Awaited<ReturnType<typeof startWorld>>;

export async function startWorld({ fullPreflight = false } = {}) {
  const [stack, lab] = await Promise.all([startManagement(), startLab()]);
  const { controlPlane, credentials, downloads } = lab;
  await controlPlane.makeJoinable(fullPreflight ? {} : undefined);
  const goodToken = await controlPlane.createToken();
  const instances = instancesIn(stack);

  /** What Cluster API's kubeadm provider writes. */
  function bootstrap({ token = goodToken, pre = [], post = [], files = [], join }: Bootstrap = {}) {
    const content = toYaml({
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kind: 'JoinConfiguration',
      discovery: { bootstrapToken: { apiServerEndpoint: ENDPOINT, token, caCertHashes: [controlPlane.caCertHash] } },
      nodeRegistration: { name: 'HOST', ignorePreflightErrors: fullPreflight ? [] : ['SystemVerification'] },
      ...join,
    }).replace('HOST', '"{{ ds.meta_data.local_hostname }}"');
    const write_files = [
      ...files,
      { path: '/etc/cni/net.d/10-test.conflist', content: BRIDGE_NETWORK, encoding: '' },
      { path: '/run/kubeadm/kubeadm-join-config.yaml', owner: 'root:root', permissions: '0640', content },
      { path: '/run/cluster-api/placeholder', content: 'Makes the folder.' },
    ];
    // Counts the joins, whichever way they end.
    const counted = `echo join >>/root/joins; ${JOIN}`;
    return `## template: jinja\n#cloud-config\n${toYaml({ write_files, runcmd: [...pre, counted, ...post] })}`;
  }

  type Host = Pick<Guest, 'address' | 'internalAddress' | 'port'>;
  return {
    stack,
    lab,
    token: goodToken,
    ...instances,
    bootstrap,
    create: (
      name: string,
      { address, internalAddress, port }: Host,
      { user, spec, ...given }: Partial<Objects> & { user?: string } = {},
    ) =>
      createInstance(stack, name, {
        spec: { address, internalAddress, auth: { port, user }, ...spec },
        bootstrap: bootstrap(),
        ssh: { privateKey: credentials.privateKey },
        kubeconfig: controlPlane.kubeconfig,
        version: controlPlane.version,
        ...given,
        kkCluster: { component: { host: downloads.url }, ...given.kkCluster },
      }),
    ready: (name: string, timeout = 240_000) => stack.untilState(idOf(name), 'Ready', timeout),
    node: (name: string) => controlPlane.kube.get(nodes, { name }),
    async nodeIsReady(name: string) {
      const node = await controlPlane.kube.get(nodes, { name });
      return node?.status?.conditions?.find(({ type }) => type === 'Ready')?.status === 'True';
    },
    async remove(name: string, timeout?: number) {
      await stack.kube.delete(kkInstances, ref(name));
      await instances.gone(name, timeout);
    },
    stop: () => Promise.all([stack.stop(), lab.stop()]),
  };
}

/** The name, size, mode and time of everything that provisioning touches. */
export function snapshot(guest: Pick<Guest, 'sh'>, folders = '/etc /usr/local /opt /var/lib/slipway') {
  return guest.sh(`find ${folders} -printf '%p %s %m %T@\\n' | sort`);
}
