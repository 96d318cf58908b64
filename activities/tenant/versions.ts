import semver from 'semver';
import { blocked } from '../../api/problem.js';

/** The CoreDNS that each minor's kubeadm installs. */
const coreDnsTags: Record<number, string> = {
  30: 'v1.11.1',
  31: 'v1.11.3',
  32: 'v1.11.3',
  33: 'v1.12.0',
  34: 'v1.12.1',
  35: 'v1.13.1',
  36: 'v1.14.2',
};
const oldest = 30;
const newest = 36;

export interface Release {
  /** With its leading `v`. */
  version: string;
  minor: number;
  coreDnsTag: string;
  warnings: string[];
}

export function releaseOf(given: string): Release {
  const version = `v${given.trim().replace(/^v/, '')}`;
  const parsed = semver.parse(version);
  if (!parsed) {
    throw blocked('InvalidSpec', `The Kubernetes version ${JSON.stringify(given)} is not a full version`, {
      fix: 'Write it as v1.34.3.',
    });
  }
  const { major, minor } = parsed;
  const coreDnsTag = coreDnsTags[Math.min(minor, newest)];
  if (major !== 1 || !coreDnsTag) {
    throw blocked('UnsupportedVersion', `The control plane runs Kubernetes ${version}, which is not supported`, {
      fix: `Run Kubernetes 1.${oldest} or a later 1.x.`,
    });
  }
  const warnings =
    minor > newest ? [`Kubernetes ${version} is newer than slipway knows, and is set up as 1.${newest}`] : [];
  return { version, minor, coreDnsTag, warnings };
}
