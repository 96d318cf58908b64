// Apart from the schemas, so that `--help` need not load them.

export const ibmServices = ['IAM', 'VPC', 'CIS', 'DNSServices', 'ResourceController', 'Power'] as const;
export type IbmService = (typeof ibmServices)[number];
export type IbmEndpoints = Partial<Record<IbmService, string>>;

export const stages = ['infra-ready', 'post-provision'] as const;
