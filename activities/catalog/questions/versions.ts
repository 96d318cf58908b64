/** Versions and ranges as OLM reads them, with Go's blang/semver. Unlike npm's it allows no `v`, `^` or `~`. */
import compareBuild from 'semver/functions/compare-build.js';
import compare from 'semver/functions/compare.js';
import valid from 'semver/functions/valid.js';

type Test = (version: string) => boolean;

export function isVersion(text: string): boolean {
  return /^\d\S*$/.test(text) && valid(text) !== null;
}

/** Rebuilds of one version are told apart by their build metadata, and then by their `release`. */
export function compareVersions(
  a: { version: string; release?: string },
  b: { version: string; release?: string },
): number {
  const [isA, isB] = [isVersion(a.version), isVersion(b.version)];
  if (!isA || !isB) return Number(isA) - Number(isB);
  return (
    compareBuild(a.version, b.version) || (a.release ?? '').localeCompare(b.release ?? '', 'en', { numeric: true })
  );
}

/** A space is "and" and `||` is "or". Pre-releases compare like any other version. Undefined if it does not parse. */
export function parseRange(text: string): Test | undefined {
  const alternatives = text
    .replace(/([<>=!]) +/g, '$1')
    .split('||')
    .map((alternative) => alternative.trim().split(/ +/).map(parseComparator));
  if (alternatives.flat().includes(undefined)) return undefined;
  return (version) => isVersion(version) && alternatives.some((tests) => tests.every((test) => test?.(version)));
}

function parseComparator(text: string): Test | undefined {
  const [, operator = '', operand = ''] = /^([<>]=?|==?|!=?)?(.*)$/s.exec(text) ?? [];
  const side = sideOf(operand);
  const accepted = { '<': [-1], '<=': [-1, 0], '>': [1], '>=': [0, 1], '!': [-1, 1], '!=': [-1, 1] }[operator] ?? [0];
  return side && ((version) => accepted.includes(side(version)));
}

/** Tells whether a version is below (-1), inside (0) or above (1) what the operand names. */
function sideOf(operand: string): ((version: string) => number) | undefined {
  if (isVersion(operand)) return (version) => compare(version, operand);
  const [, major, minor] = /^(\d+)\.(?:(\d+)\.x|x(?:\.x)?)$/.exec(operand) ?? [];
  const first = `${major}.${minor ?? 0}.0`;
  const next = minor === undefined ? `${Number(major) + 1}.0.0` : `${major}.${Number(minor) + 1}.0`;
  if (!isVersion(first) || !isVersion(next)) return undefined;
  return (version) => (compare(version, first) < 0 ? -1 : Number(compare(version, next) >= 0));
}
