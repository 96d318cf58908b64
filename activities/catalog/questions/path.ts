import { blocked } from '../../../api/problem.js';
import { bundlesIn, labelOf, type BundleNode, type ChannelGraph, type PackageGraph } from './graph.js';
import { compareVersions, isVersion, parseRange } from './versions.js';

export interface UpgradeStep {
  version: string;
  bundle: string;
  /** What in the bundle's channel entry allows the step. */
  by: 'replaces' | 'skips' | 'skipRange';
  deprecated?: string;
}

export interface UpgradePath {
  channel: string;
  /** Versions, from the given one on. */
  path: string[];
  steps: UpgradeStep[];
  /** The channel's highest version, if the path ends below it. */
  unreached?: string;
  /** Of the package, the channel and the given version. */
  deprecations: string[];
}

/** The upgrades that OLM v1 makes from an installed version, which need not be in the catalog any more. */
export function upgradePath(pack: PackageGraph, from: string, channelName = pack.defaultChannel): UpgradePath {
  const channel = pack.channels.find(({ name }) => name === channelName);
  if (!channel) {
    throw blocked('NotFound', `The package ${pack.name} has no channel "${channelName}"`, {
      fix: `Choose one with --channel: ${pack.channels.map(({ name }) => name).join(', ')}.`,
    });
  }
  const start = installed(pack, from);
  const { steps, end } = walk(pack, channel, start);
  const newest = bundlesIn(pack, channel).at(-1);
  const unreached = newest && compareVersions(end, newest) < 0 ? labelOf(newest) : undefined;
  if (steps.length === 0 && (unreached || !pack.bundles.includes(start))) {
    const others = pack.channels.filter((other) => walk(pack, other, start).steps.length > 0).map(({ name }) => name);
    throw blocked(
      'NoUpgradePath',
      `No entry in channel ${channel.name} of ${pack.name} upgrades from ${labelOf(start)}`,
      {
        fix:
          others.length > 0
            ? `Try --channel ${others.join(' or ')}.`
            : '`slipway catalog versions` lists what is there.',
      },
    );
  }
  const subjects = [
    [`package ${pack.name}`, pack],
    [`channel ${channel.name}`, channel],
    [labelOf(start), start],
  ] as const;
  return {
    channel: channel.name,
    path: [labelOf(start), ...steps.map(({ version }) => version)],
    steps,
    ...(unreached && { unreached }),
    deprecations: subjects.flatMap(([name, { deprecated }]) =>
      deprecated ? `${name} is deprecated: ${deprecated}` : [],
    ),
  };
}

/** Each step goes to the highest successor, a deprecated one last. None goes down, so the walk ends. */
function walk(pack: PackageGraph, channel: ChannelGraph, start: BundleNode): { steps: UpgradeStep[]; end: BundleNode } {
  const entries = new Map(
    channel.entries.map((entry) => [entry.name, { ...entry, covers: parseRange(entry.skipRange ?? '') }]),
  );
  const candidates = bundlesIn(pack, channel);
  const steps: UpgradeStep[] = [];
  for (let at = start; ;) {
    const successors = candidates.flatMap((bundle) => {
      const entry = entries.get(bundle.name);
      if (!entry || compareVersions(bundle, at) <= 0) return [];
      const edges = {
        replaces: entry.replaces === at.name,
        skips: entry.skips.includes(at.name),
        skipRange: entry.covers?.(at.version),
      };
      const by = (['replaces', 'skips', 'skipRange'] as const).find((edge) => edges[edge]);
      return by ? { bundle, by } : [];
    });
    const next = successors.findLast(({ bundle }) => !bundle.deprecated) ?? successors.at(-1);
    if (!next) return { steps, end: at };
    at = next.bundle;
    steps.push({
      version: labelOf(at),
      bundle: at.name,
      by: next.by,
      ...(at.deprecated && { deprecated: at.deprecated }),
    });
  }
}

/** A bundle that has left the catalog is known only by the name that edges still have for it. */
function installed(pack: PackageGraph, from: string): BundleNode {
  const version = from.replace(/^v(?=\d)/, '');
  const known = pack.bundles.find((bundle) => labelOf(bundle) === version || bundle.name === from);
  if (known) return known;
  if (!isVersion(version)) {
    throw blocked('InvalidInput', `"${from}" is neither a version nor a bundle of ${pack.name}`, {
      fix: 'Give all three numbers, such as 1.2.0.',
    });
  }
  const present = new Set(pack.bundles.map(({ name }) => name));
  const name = pack.channels
    .flatMap(({ entries }) => entries.flatMap(({ replaces = '', skips }) => [replaces, ...skips]))
    // Names cannot hold the + of build metadata.
    .find(
      (each) =>
        !present.has(each) &&
        /[.-]v?(\d+\.\d+\.\d.*)$/.exec(each)?.[1]?.replace('+', '-') === version.replace('+', '-'),
    );
  return { name: name ?? `${pack.name}.v${version}`, version, image: '' };
}
