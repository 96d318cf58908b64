/** The helm commands that slipway uses. A chart and its values are files with fixed names, never arguments. */
import type { KubeContext } from '../kubernetes/index.js';
import { runHelm, type HelmResult } from './program.js';

export interface ReleaseTarget {
  /** With its credentials embedded. */
  context: KubeContext;
  namespace: string;
  name: string;
  signal: AbortSignal;
}

export interface ChartInput {
  archive: Buffer;
  /** Whether helm may check the values against the chart's schemas. */
  checksValues: boolean;
  /** Later ones win. */
  values: object[];
  /** Leaves out the chart's `crds/` folders. */
  skipsCrds?: boolean;
}

/** Installs or upgrades. It waits for hooks, and for nothing else. */
export function upgradeRelease(
  target: ReleaseTarget,
  chart: ChartInput,
  labels: Record<string, string>,
): Promise<HelmResult> {
  const flags = Object.entries(labels).map(([key, value]) => `--labels=${key}=${value}`);
  return run(['upgrade', '--install', '--reset-values', '--force-conflicts', ...flags], target, chart);
}

/** Prints the objects and hooks that the release would have. It only reads the cluster. */
export function renderRelease(target: ReleaseTarget, chart: ChartInput, isUpgrade: boolean): Promise<HelmResult> {
  return run(['template', '--dry-run=server', `--is-upgrade=${isUpgrade}`], target, chart);
}

/** Prints what the chart and all its subcharts have in their `crds/` folders. */
export function showCrds({ archive }: ChartInput, signal: AbortSignal): Promise<HelmResult> {
  return runHelm(['show', 'crds', './chart.tgz'], { 'chart.tgz': archive }, signal);
}

export function uninstallRelease(target: ReleaseTarget): Promise<HelmResult> {
  return run(['uninstall'], target);
}

function run(
  command: string[],
  { context, namespace, name, signal }: ReleaseTarget,
  chart?: ChartInput,
): Promise<HelmResult> {
  const files = { kubeconfig: kubeconfigOf(context) };
  const args = [...command, `--namespace=${namespace}`];
  if (!chart) return runHelm([...args, '--', name], files, signal);
  const values = Object.fromEntries(chart.values.map((each, index) => [`values-${index}.json`, JSON.stringify(each)]));
  args.push(
    `--skip-schema-validation=${!chart.checksValues}`,
    `--skip-crds=${chart.skipsCrds ?? false}`,
    ...Object.keys(values).map((file) => `--values=${file}`),
  );
  return runHelm([...args, '--', name, './chart.tgz'], { ...files, ...values, 'chart.tgz': chart.archive }, signal);
}

function kubeconfigOf({ cluster, user }: KubeContext): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'site',
    clusters: [{ name: 'site', cluster }],
    users: [{ name: 'site', user }],
    contexts: [{ name: 'site', context: { cluster: 'site', user: 'site' } }],
  });
}
