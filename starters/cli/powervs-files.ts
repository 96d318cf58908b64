// Reads the OpenShift installer's files. They also hold the pull secret and private keys, so single fields are picked
// by name, and the workflow's schema checks them.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ibmServices } from '../../api/powervs/names.js';
import { guestsNamespace } from '../../api/powervs/index.js';
import { blocked, isProblem, type Problem } from '../../api/problem.js';
import { decodeText, parseYaml } from '../../clients/yaml.js';

export interface FileOptions {
  dir?: string;
  metadata?: string;
  installConfig?: string;
}

export interface Installation {
  /** The fields that all three workflows take. */
  cluster: Record<string, unknown>;
  sshKey: unknown;
  controlPlaneReplicas: unknown;
  machinesTimeoutMs?: number;
  bootstrapAddress?: unknown;
  hasConfig: boolean;
  /** What was read, for messages. */
  files: string[];
}

interface Source {
  path: string;
  content: unknown;
}

interface Sources {
  metadata?: Source;
  config?: Source;
}

const STATE_FILE = '.openshift_install_state.json';

const invalid = (message: string, fix?: string): Problem => blocked('InvalidInput', message, { fix });

export async function readInstallation({ dir, metadata, installConfig }: FileOptions): Promise<Installation> {
  if (dir !== undefined) {
    const installation = installationOf(await readFolder(dir));
    return { ...installation, bootstrapAddress: await savedBootstrapAddress(dir, installation.cluster.infraID) };
  }
  if (metadata === undefined)
    throw invalid('The cluster is not named', "Give --dir with the installer's folder, or --metadata FILE.");
  return installationOf({
    metadata: await read(metadata),
    config: installConfig === undefined ? undefined : await read(installConfig),
  });
}

/** The installer deletes install-config.yaml once it has read it, and keeps each asset in its state under its Go type. */
async function readFolder(dir: string): Promise<Sources> {
  const ifThere = async (name: string): Promise<Source | undefined> =>
    existsSync(join(dir, name)) ? read(join(dir, name)) : undefined;
  const [metadata, config] = [await ifThere('metadata.json'), await ifThere('install-config.yaml')];
  const state = metadata && config ? undefined : await ifThere(STATE_FILE);
  const asset = (...path: string[]): Source | undefined => {
    const content = field(state?.content, ...path);
    return state && content ? { path: state.path, content } : undefined;
  };
  const found = {
    metadata: metadata ?? asset('*installconfig.ClusterID'),
    config: config ?? asset('*installconfig.InstallConfig', 'config'),
  };
  if (found.metadata) return found;
  throw invalid(
    existsSync(dir)
      ? `${dir} holds neither metadata.json nor a ${STATE_FILE} with an infraID`
      : `There is no folder ${dir}`,
    'Give the --dir of `openshift-install`, after `create manifests` at least.',
  );
}

/** The installer saves its Cluster API objects when provisioning ends. */
async function savedBootstrapAddress(dir: string, infraID: unknown): Promise<unknown> {
  const path = join(
    dir,
    '.clusterapi_output',
    `IBMPowerVSMachine-${guestsNamespace}-${String(infraID)}-bootstrap.yaml`,
  );
  const machine = await read(path).catch(() => undefined);
  const addresses = items(field(machine?.content, 'status', 'addresses'));
  return field(
    addresses.find((each) => field(each, 'type') === 'InternalIP'),
    'address',
  );
}

async function read(path: string): Promise<Source> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    throw invalid(`Cannot read ${path} (${error.code})`, 'Name a file that you can read.');
  });
  let content: unknown;
  try {
    const text = decodeText(bytes, path);
    // The state file runs to many megabytes, and only the installer writes it.
    content = path.endsWith(STATE_FILE) ? JSON.parse(text) : parseYaml(text, path);
  } catch (error) {
    // JSON.parse quotes its input.
    throw isProblem(error)
      ? invalid(error.facts.message, error.facts.fix)
      : invalid(`${path} is not JSON; it may be cut short`, 'Give --metadata and --install-config instead.');
  }
  if (isMapping(content)) return { path, content };
  throw invalid(
    `${path} ${content === undefined ? 'is empty' : 'holds no fields'}`,
    'Give the file that `openshift-install` uses.',
  );
}

function installationOf({ metadata, config }: Sources): Installation {
  const meta = (...path: string[]): unknown => field(metadata?.content, ...path);
  const conf = (...path: string[]): unknown => field(config?.content, ...path);
  const platform = (name: string): unknown => conf('platform', 'powervs', name);
  if (!meta('infraID'))
    throw invalid(`${metadata?.path} has no infraID`, 'Give the metadata.json that `openshift-install` wrote.');
  if (config ? !conf('platform', 'powervs') : !meta('powervs')) {
    throw invalid(
      `${(config ?? metadata)?.path} is not of a PowerVS cluster: it has no ${config ? 'platform.powervs' : 'powervs'}`,
      'Check the file, and its indentation.',
    );
  }

  function agreed(what: string, inConfig: unknown, inMetadata: unknown): unknown {
    const [first, second] = [inConfig, inMetadata].map((name) =>
      typeof name === 'string' ? name.toLowerCase().replace(/\.$/, '') : name,
    );
    if (typeof first !== 'string' || typeof second !== 'string' || first === second) return first ?? second;
    throw invalid(
      `The ${what} is ${first} in ${config?.path}, but ${second} in ${metadata?.path}`,
      'Give the two files of one install.',
    );
  }

  const crns = { External: meta('powervs', 'cisInstanceCRN'), Internal: meta('powervs', 'dnsInstanceCRN') };
  if (!config && !crns.External === !crns.Internal) {
    throw invalid(
      `${metadata?.path} does not show whether DNS is public or private`,
      'Add --install-config, or set one of cisInstanceCRN and dnsInstanceCRN.',
    );
  }
  const publish = config ? (conf('publish') ?? 'External') : crns.External ? 'External' : 'Internal';
  const region = platform('region') ?? meta('powervs', 'region');
  const minutes = platform('provisionTimeoutMinutes');
  return {
    cluster: {
      infraID: meta('infraID'),
      clusterName: agreed('cluster name', conf('metadata', 'name'), meta('clusterName')),
      baseDomain: agreed('base domain', conf('baseDomain'), meta('powervs', 'BaseDomain')),
      publish,
      region,
      zone: platform('zone') ?? meta('powervs', 'zone'),
      vpcRegion:
        platform('vpcRegion') ?? (region === meta('powervs', 'region') ? meta('powervs', 'vpcRegion') : undefined),
      resourceGroup: platform('powervsResourceGroup') ?? meta('powervs', 'powerVSResourceGroup'),
      serviceInstanceGUID: platform('serviceInstanceGUID') ?? meta('powervs', 'serviceInstanceGUID'),
      vpcName: platform('vpcName') ?? meta('powervs', 'vpcName'),
      dnsInstanceCRN: publish === 'Internal' ? crns.Internal : crns.External,
      endpoints: endpointsOf(platform('serviceEndpoints') ?? meta('powervs', 'serviceEndpoints')),
    },
    sshKey: conf('sshKey'),
    controlPlaneReplicas: conf('controlPlane', 'replicas'),
    machinesTimeoutMs: minutes ? Number(minutes) * 60_000 : undefined,
    hasConfig: config !== undefined,
    files: [...new Set([metadata, config].flatMap((source) => source?.path ?? []))],
  };
}

/** The list also names services that slipway never calls. */
function endpointsOf(list: unknown): Record<string, unknown> {
  if (list !== undefined && !Array.isArray(list))
    throw invalid('serviceEndpoints is not a list', 'Write each entry as `- {name: IAM, url: URL}`.');
  const byName = Object.fromEntries(items(list).map((entry) => [String(field(entry, 'name')), field(entry, 'url')]));
  const urlOf = (service: string): unknown =>
    field(byName, service) ?? (service === 'ResourceController' ? field(byName, 'ResourceManager') : undefined);
  return Object.fromEntries(ibmServices.filter(urlOf).map((service) => [service, urlOf(service)]));
}

/** As Go reads it: a key's case does not matter, and an empty value is an unset one. */
function field(value: unknown, ...[name, ...rest]: string[]): unknown {
  if (name === undefined) return (typeof value === 'string' ? value.trim() || undefined : value) ?? undefined;
  if (!isMapping(value)) return undefined;
  const key = Object.hasOwn(value, name)
    ? name
    : Object.keys(value).find((each) => each.toLowerCase() === name.toLowerCase());
  return key === undefined ? undefined : field(value[key], ...rest);
}

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function items(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
