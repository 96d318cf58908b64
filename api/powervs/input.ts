import { z } from 'zod';
import { isObjectName } from '../kubernetes.js';
import { ibmServices, stages } from './names.js';
import { powerRegions, regionOfZone, vpcRegionOf, vpcRegions } from './regions.js';

const text = z.string({
  error: ({ input }) => (input === undefined ? 'is required' : 'must be text; put it in quotes'),
});
const label = (most: number): z.ZodString =>
  text.max(most).regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/, 'must be lower-case letters, digits and "-"');
const dnsName = text.refine(isObjectName, 'must be a DNS name in lower case');
const name = text.min(1, 'must not be empty').max(256);
const durationMs = z
  .number()
  .int()
  .min(1)
  .max(7 * 86_400_000);

/** The type and the base64 part of an OpenSSH public key. Two keys are the same if these are. */
export function keyIdentity(key: string): string {
  return key.trim().split(/\s+/).slice(0, 2).join(' ');
}

/** Every line must be a public key, so that a private one pasted here never reaches Temporal. */
function isPublicKey(key: string): boolean {
  const lines = key.trim().split(/\s*\n\s*/);
  return lines.every((line) => /^(ssh|ecdsa|sk)-[\w@.-]+[ \t]+AAAA[A-Za-z0-9+/]{16,}={0,2}([ \t].*)?$/.test(line));
}

const sshKey = text
  .max(16_384)
  .refine(isPublicKey, 'must be an OpenSSH public key, such as the line in ~/.ssh/id_ed25519.pub');

function isNetwork(cidr: string): boolean {
  const [address = '', bits = ''] = cidr.split('/');
  return address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0) % 2 ** (32 - Number(bits)) === 0;
}

const timing = z.strictObject({
  /** How long to wait for the IBMPowerVSCluster and the image. */
  infraTimeoutMs: durationMs.default(30 * 60_000),
  /** How long to wait for the machines' addresses. */
  machinesTimeoutMs: durationMs.default(15 * 60_000),
  /** How long to wait for the bootstrap machine's deletion to begin. */
  bootstrapTimeoutMs: durationMs.default(5 * 60_000),
  /** The pause between two looks during those waits. The first looks come sooner. */
  pollMs: durationMs.default(15_000),
  /** Between attempts at a step that IBM Cloud keeps failing. */
  backoff: z
    .strictObject({
      initialMs: durationMs.default(15_000),
      factor: z.number().min(1).max(10).default(1.1),
      maxMs: durationMs.default(5 * 60_000),
    })
    .prefault({}),
});

const cluster = z.strictObject({
  /** Rule names hold it, and may have 63 characters. */
  infraID: label(45),
  clusterName: dnsName,
  baseDomain: dnsName,
  publish: z.enum(['External', 'Internal'], 'must be External or Internal').default('External'),
  // These three become parts of host names.
  region: label(30),
  zone: label(30),
  /** Default: follows from `region`. */
  vpcRegion: label(30).optional(),
  resourceGroup: name,
  /** The workspace. Default: the one that the bootstrap machine names, else `<infraID>-power-iaas`. */
  serviceInstanceGUID: text.regex(/^\w[\w-]{0,63}$/, 'must be a GUID').optional(),
  /** A name or an ID. Default: `vpc-<infraID>`. */
  vpcName: name.optional(),
  /** The CIS or DNS Services instance that holds the zone. Default: every instance is searched. */
  dnsInstanceCRN: text.regex(/^crn:(?:[\w./-]*:){6}\w[\w-]*::$/, 'must be the CRN of a service instance').optional(),
  endpoints: z
    .partialRecord(
      z.enum(ibmServices),
      text.max(256).regex(/^[^@?#\s]+$/, 'must be a URL without a password or a query'),
    )
    .default({}),
  /** Reads everything, writes nothing, and lists the writes that it would make. */
  dryRun: z.boolean().default(false),
  timing: timing.prefault({}),
});

export type PowerVSCluster = z.infer<typeof cluster>;

function checkPlace({ region, zone, vpcRegion, endpoints }: PowerVSCluster, context: z.RefinementCtx): void {
  const refuse = (field: string, message: string): void => context.addIssue({ code: 'custom', path: [field], message });
  const usual = vpcRegionOf(region);
  if (!usual && !vpcRegion) {
    refuse(
      'region',
      `${region} is not a known PowerVS region. Use one of ${powerRegions.join(', ')}, or set vpcRegion too`,
    );
  } else if (regionOfZone(zone) !== region && (!usual || vpcRegionOf(regionOfZone(zone)) !== usual)) {
    refuse(
      'zone',
      `${zone} is not a zone of the region ${region}. A zone is its region and a number, as dal10 is in dal`,
    );
  }
  if (vpcRegion && !vpcRegions.includes(vpcRegion) && !endpoints.VPC) {
    refuse(
      'vpcRegion',
      `${vpcRegion} is not a known VPC region. Use one of ${vpcRegions.join(', ')}, or give its VPC endpoint`,
    );
  }
}

export const provisionInput = cluster
  .extend({
    sshKey,
    controlPlaneReplicas: z.number().int().min(1).max(20).default(3),
    /** Default: both, in order. */
    stage: z.enum(stages).optional(),
    /** Finds the VPC and the load balancers in IBM Cloud by name, and asks Kubernetes nothing. */
    repair: z.boolean().default(false),
    /** Who may reach the opened ports. Default: what the cluster's rules already have, else 0.0.0.0/0. */
    sourceCIDR: z
      .cidrv4({ error: 'must be an IPv4 network, such as 10.0.0.0/8', abort: true })
      .refine(isNetwork, 'must have no host bits set')
      .optional(),
    /** Replaces an `api` or `api-int` record that points elsewhere, instead of failing. */
    replaceRecords: z.boolean().default(false),
  })
  .superRefine(checkPlace)
  .refine(({ publish, vpcName }) => publish === 'External' || vpcName !== undefined, {
    path: ['vpcName'],
    message: 'is required when publish is Internal',
  });

/** Default: the machine's own, else the one that the provision noted in IBM Cloud. */
const bootstrapAddress = z.ipv4('must be an IPv4 address').optional();

export const removeBootstrapInput = cluster.extend({ bootstrapAddress }).superRefine(checkPlace);

export const destroyInput = cluster
  .extend({
    bootstrapAddress,
    /** If given, a key of the cluster's name with other content is kept. */
    sshKey: sshKey.optional(),
    /** Other clusters in the VPC may rely on the permitted network, so it is kept by default. */
    removePermittedNetwork: z.boolean().default(false),
  })
  .superRefine(checkPlace);

export type ProvisionInput = z.infer<typeof provisionInput>;
export type RemoveBootstrapInput = z.infer<typeof removeBootstrapInput>;
export type DestroyInput = z.infer<typeof destroyInput>;
