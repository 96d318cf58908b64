import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { guestsNamespace, powerMachines } from '../../api/powervs/index.js';
import { toYaml } from '../../clients/yaml.js';
import {
  createGuestsNamespace,
  IbmCloudSimulator,
  reportInfrastructure,
  reportMachines,
  seedCluster,
  type ClusterSeed,
  type SeededCluster,
} from '../../sandbox/ibmcloud/index.js';
import { startStack } from '../support/stack.js';
import { hasUpstream, upstream } from '../support/upstream.js';

export const SSH_KEY = /ssh-ed25519 .*/.exec(
  readFileSync(new URL('../../examples/powervs/install-config.yaml', import.meta.url), 'utf8'),
)![0];
export const OTHER_KEY = SSH_KEY.replace(/.{4} example$/, 'ABCD someone');
export const PULL_SECRET = 'cHVsbC1zZWNyZXQtbWFya2Vy';
export const PORTS = [22, 80, 443, 5000, 6443, 10258, 22623];

export type PowerStack = Awaited<ReturnType<typeof startPowerStack>>;
export type TestCluster = ReturnType<typeof seed>;

export function seed(ibm: IbmCloudSimulator, clusterName: string, options: Partial<ClusterSeed> = {}) {
  const { baseDomain = 'example.com', publish = 'External' } = options;
  const infraID = `${clusterName}-x7k2p`;
  const vpcName = options.vpcName ?? (publish === 'Internal' ? `own-${infraID}` : undefined);
  const timing = { pollMs: 200, backoff: { initialMs: 200 } };
  const input = {
    infraID,
    clusterName,
    baseDomain,
    publish,
    region: 'dal',
    zone: 'dal10',
    resourceGroup: 'Default',
    vpcName,
    timing,
  };
  return {
    ...seedCluster(ibm.account, { infraID, baseDomain, publish, vpcName }),
    id: `powervs/${infraID}`,
    input,
    provision: { ...input, sshKey: SSH_KEY },
  };
}

/** Temporal, an API server with upstream's CRDs (ours where those are absent), and the simulator. */
export async function startPowerStack() {
  const crdFiles = hasUpstream
    ? readdirSync(upstream('powervs'))
        .filter((name) => name.endsWith('.yaml'))
        .map((name) => upstream('powervs', name))
    : [];
  const [stack, ibm] = await Promise.all([
    startStack(hasUpstream ? { crdFiles } : { crds: ['powervs'] }),
    IbmCloudSimulator.start(),
  ]);
  await createGuestsNamespace(stack.kube);
  return {
    ...stack,
    ibm,
    startPowerWorker: (env: Record<string, string> = {}) =>
      stack.startWorker('powervs', { env: { ...ibm.env, ...env } }),
    /** A cluster whose provider has finished. */
    async ready(name: string, options: Partial<ClusterSeed> = {}) {
      const cluster = seed(ibm, name, options);
      await Promise.all([reportInfrastructure(stack.kube, cluster), reportMachines(stack.kube, cluster)]);
      return cluster;
    },
    deleteBootstrap: ({ infraID }: SeededCluster) =>
      stack.kube.delete(powerMachines, { namespace: guestsNamespace, name: `${infraID}-bootstrap` }),
    /** The writes that the simulator gets while `work` runs. */
    async writesDuring(work: () => Promise<unknown>) {
      const from = ibm.log.length;
      await work();
      return ibm.log
        .slice(from)
        .filter(({ isWrite }) => isWrite)
        .map(({ line }) => line);
    },
    async stop() {
      await stack.stop();
      await ibm.stop();
    },
  };
}

/** The installer's folder. Once it has `consumed` install-config.yaml, only its state file holds the config. */
export function installerDir(parent: string, { input, zone }: TestCluster, { consumed = false } = {}) {
  const { infraID, clusterName, baseDomain, publish, vpcName } = input;
  const config = {
    apiVersion: 'v1',
    metadata: { name: clusterName },
    baseDomain,
    publish,
    platform: { powervs: { powervsResourceGroup: 'Default', region: 'dal', zone: 'dal10', vpcName } },
    pullSecret: JSON.stringify({ auths: { 'registry.example.com': { auth: PULL_SECRET } } }),
    sshKey: `${SSH_KEY}\n`,
  };
  const crns = {
    cisInstanceCRN: '',
    dnsInstanceCRN: '',
    [publish === 'External' ? 'cisInstanceCRN' : 'dnsInstanceCRN']: zone.instance.crn,
  };
  const powervs = {
    BaseDomain: baseDomain,
    ...crns,
    powerVSResourceGroup: 'Default',
    region: 'dal',
    vpcRegion: '',
    zone: 'dal10',
    serviceInstanceGUID: '',
  };
  const state = {
    '*installconfig.ClusterID': { UUID: 'u', InfraID: infraID },
    '*installconfig.InstallConfig': { config, file: { Filename: 'install-config.yaml', Data: '' } },
  };
  const dir = join(parent, infraID);
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'metadata.json'), JSON.stringify({ clusterName, infraID, powervs }));
  if (consumed) writeFileSync(join(dir, '.openshift_install_state.json'), JSON.stringify(state));
  else writeFileSync(join(dir, 'install-config.yaml'), toYaml(config));
  return dir;
}

/** Everything in the simulator that slipway could have made for the cluster, duplicates included. */
export function madeFor(ibm: IbmCloudSimulator, cluster: TestCluster) {
  const { infraID, zone, vpc, input, publicBalancer, internalBalancer } = cluster;
  return {
    records: zone.records
      .filter(({ name }) => name.includes(`.${input.clusterName}.`))
      .map(({ name, type, content, ttl }) => `${name} ${ttl} ${type} ${content}`)
      .toSorted(),
    rules: vpc.rules
      .filter(({ name }) => name.includes(infraID))
      .map(
        (rule) =>
          `${rule.name} ${rule.direction} ${rule.protocol} ${rule.port_min}-${rule.port_max} ${rule.remote.cidr_block ?? rule.remote.address}`,
      )
      .toSorted(),
    networks: zone.networks.filter((network) => network.permitted_network.vpc_crn === vpc.crn).length,
    keys: ibm.account.keys.filter(({ name }) => name.includes(infraID)).map(({ name, sshKey }) => `${name} ${sshKey}`),
    members: [publicBalancer, internalBalancer].flatMap(({ name, pools }) =>
      pools.flatMap((pool) =>
        pool.members
          .filter(({ target }) => target.address && !cluster.masterAddresses.includes(target.address))
          .map(
            (member) => `${name} ${pool.name} ${member.target.address}:${member.port} ${member.provisioning_status}`,
          ),
      ),
    ),
  };
}

export const NOTHING = { records: [], rules: [], networks: 0, keys: [], members: [] };

export function provisioned({ infraID, input, publicBalancer, internalBalancer }: TestCluster) {
  const external = input.publish === 'External';
  const record = (label: string, target: string) =>
    `${label}.${input.clusterName}.${input.baseDomain} ${external ? 1 : 120} CNAME ${target}`;
  return {
    records: [
      record('api', (external ? publicBalancer : internalBalancer).hostname),
      record('api-int', internalBalancer.hostname),
    ].toSorted(),
    rules: [
      ...PORTS.map((port) => `slipway-${infraID}-tcp-${port} inbound tcp ${port}-${port} 0.0.0.0/0`),
      `slipway-${infraID}-bootstrap outbound tcp 22623-22623 192.168.0.10`,
      `slipway-${infraID}-icmp inbound icmp undefined-undefined 0.0.0.0/0`,
    ].toSorted(),
    networks: external ? 0 : 1,
    keys: [`${infraID}-key ${SSH_KEY}`],
    members: [`${infraID}-loadbalancer-int additional-pool-22623 192.168.0.10:22623 active`],
  };
}
