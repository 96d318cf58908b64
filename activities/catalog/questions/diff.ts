import { isDeepStrictEqual } from 'node:util';
import { count } from '../lines.js';
import { byName, labelOf, type ChannelGraph, type PackageGraph } from './graph.js';

export interface Deprecated {
  /** `package`, `channel NAME` or a version. */
  what: string;
  message: string;
}

export interface PackageDiff {
  name: string;
  change: 'added' | 'removed' | 'changed';
  versionsAdded: string[];
  versionsRemoved: string[];
  /** Those that now name another image. */
  versionsRebuilt: string[];
  channelsAdded: string[];
  channelsRemoved: string[];
  /** Those whose entries or upgrade edges differ. */
  channelsChanged: string[];
  defaultChannel?: { from: string; to: string };
  /** What the old catalog did not deprecate, or with other words. */
  deprecated: Deprecated[];
  undeprecated: string[];
}

/** The packages that differ, by name. */
export function diffOf(before: PackageGraph[], after: PackageGraph[]): PackageDiff[] {
  const [olds, news] = [mapOf(before), mapOf(after)];
  return [...new Map([...olds, ...news]).keys()]
    .map((name) => diffPackage(name, olds.get(name), news.get(name)))
    .filter((diff) => diff.change !== 'changed' || changesOf(diff).length > 0)
    .sort(byName);
}

export function linesOf(diff: PackageDiff[]): string[] {
  return diff.flatMap((each) => {
    const whole = {
      added: [`new package, with ${count(each.versionsAdded.length, 'version')}`],
      removed: ['package removed'],
      changed: changesOf(each),
    }[each.change];
    return [...whole, ...(each.change === 'added' ? deprecationLines(each) : [])].map(
      (line) => `${each.name}: ${line}`,
    );
  });
}

export function summaryOf(diff: PackageDiff[]): string {
  const packages = (change: string): number => diff.filter((each) => each.change === change).length;
  const sum = (key: 'versionsAdded' | 'versionsRemoved' | 'deprecated'): number =>
    diff.reduce((total, each) => total + each[key].length, 0);
  const parts = [
    [packages('added'), 'package', 'added'],
    [packages('removed'), 'package', 'removed'],
    [packages('changed'), 'package', 'changed'],
    [sum('versionsAdded'), 'version', 'added'],
    [sum('versionsRemoved'), 'version', 'removed'],
    [sum('deprecated'), 'deprecation', 'added'],
  ] as const;
  const said = parts.flatMap(([number, noun, verb]) => (number > 0 ? `${count(number, noun)} ${verb}` : []));
  return said.join(', ') || 'no package, channel or version changed';
}

function diffPackage(name: string, old: PackageGraph | undefined, now: PackageGraph | undefined): PackageDiff {
  const bundles = compared(old?.bundles, now?.bundles, (a, b) => a.image === b.image);
  const channels = compared(old?.channels, now?.channels, (a, b) => isDeepStrictEqual(edgesOf(a), edgesOf(b)));
  const [was, is] = [messagesOf(old), messagesOf(now)];
  const moved = old && now && old.defaultChannel !== now.defaultChannel;
  return {
    name,
    change: !old ? 'added' : !now ? 'removed' : 'changed',
    versionsAdded: bundles.added.map(labelOf),
    versionsRemoved: bundles.removed.map(labelOf),
    versionsRebuilt: bundles.changed.map(labelOf),
    channelsAdded: channels.added.map((channel) => channel.name),
    channelsRemoved: channels.removed.map((channel) => channel.name),
    channelsChanged: channels.changed.map((channel) => channel.name),
    ...(moved && { defaultChannel: { from: old.defaultChannel, to: now.defaultChannel } }),
    deprecated: [...is].flatMap(([what, message]) => (message && message !== was.get(what) ? { what, message } : [])),
    undeprecated: [...is].flatMap(([what, message]) => (!message && was.get(what) ? what : [])),
  };
}

function compared<T extends { name: string }>(
  before: T[] = [],
  after: T[] = [],
  isSame: (old: T, now: T) => boolean,
): Record<'added' | 'removed' | 'changed', T[]> {
  const [olds, news] = [mapOf(before), mapOf(after)];
  return {
    added: after.filter(({ name }) => !olds.has(name)),
    removed: before.filter(({ name }) => !news.has(name)),
    changed: after.filter((now) => !isSame(olds.get(now.name) ?? now, now)),
  };
}

function mapOf<T extends { name: string }>(items: T[]): Map<string, T> {
  return new Map(items.map((item) => [item.name, item]));
}

function edgesOf({ entries }: ChannelGraph): unknown {
  return entries
    .toSorted(byName)
    .map(({ name, replaces = '', skips, skipRange = '' }) => [name, replaces, skips.toSorted(), skipRange]);
}

/** All that can be deprecated, with its message if it is. */
function messagesOf(pack: PackageGraph | undefined): Map<string, string | undefined> {
  if (!pack) return new Map();
  return new Map([
    ['package', pack.deprecated],
    ...pack.channels.map(({ name, deprecated }) => [`channel ${name}`, deprecated] as const),
    ...pack.bundles.map((bundle) => [labelOf(bundle), bundle.deprecated] as const),
  ]);
}

function changesOf(diff: PackageDiff): string[] {
  const lists = {
    'versions added': diff.versionsAdded,
    'versions removed': diff.versionsRemoved,
    'versions with a new image': diff.versionsRebuilt,
    'channels added': diff.channelsAdded,
    'channels removed': diff.channelsRemoved,
    'channels changed': diff.channelsChanged,
    'no longer deprecated': diff.undeprecated,
  };
  const { defaultChannel } = diff;
  return [
    ...Object.entries(lists).flatMap(([what, items]) => (items.length > 0 ? `${what}: ${items.join(', ')}` : [])),
    ...(defaultChannel ? [`default channel: ${defaultChannel.from} -> ${defaultChannel.to}`] : []),
    ...deprecationLines(diff),
  ];
}

function deprecationLines({ deprecated }: PackageDiff): string[] {
  return deprecated.map(({ what, message }) => `${what} is deprecated: ${message.replace(/\s+/g, ' ')}`);
}
