import { Gauge, Registry } from 'prom-client';
import type { Lifecycle } from '../api/lifecycles.js';
import type { Summary } from '../api/outcome.js';
import type { StoreHealth } from '../clients/kubernetes/index.js';

type Sample = [labels: Record<string, string>, value: number];

const states: Summary['state'][] = [
  'Pending',
  'Working',
  'Retrying',
  'Waiting',
  'Failed',
  'Ready',
  'Paused',
  'Deleting',
];

export interface Readings {
  rows: [Lifecycle, Summary[]][];
  watches: StoreHealth[];
  temporalUp: boolean;
}

/** slipway's gauges in Prometheus' text format. Every replica reports the same objects: aggregate with `max`. */
export function renderMetrics({ rows, watches, temporalUp }: Readings): Promise<string> {
  const perState = (measure: (summaries: Summary[]) => number): Sample[] =>
    rows.flatMap(([lifecycle, all]) =>
      states.map((state): Sample => [{ lifecycle, state }, measure(all.filter((row) => row.state === state))]),
    );
  const oldest = (summaries: Summary[]): number =>
    summaries.reduce((most, { since }) => Math.max(most, since ? (Date.now() - Date.parse(since)) / 1000 : 0), 0);
  const watchAges = new Map<string, number>();
  for (const { name, ageMs } of watches) watchAges.set(name, Math.max(watchAges.get(name) ?? 0, ageMs / 1000));

  const registry = new Registry();
  const gauge = (name: string, help: string, samples: Sample[]): void => {
    const metric = new Gauge({ name, help, labelNames: ['lifecycle', 'state', 'resource'], registers: [registry] });
    for (const [labels, value] of samples) metric.set(labels, value);
  };
  gauge(
    'slipway_objects',
    'Objects in each state.',
    perState(({ length }) => length),
  );
  gauge('slipway_oldest_object_seconds', 'The longest that an object has been in each state.', perState(oldest));
  gauge(
    'slipway_watch_age_seconds',
    'Time since a watch heard from the API server.',
    [...watchAges].map(([resource, age]) => [{ resource }, age]),
  );
  gauge('slipway_temporal_up', 'Whether Temporal answers.', [[{}, Number(temporalUp)]]);
  gauge('process_resident_memory_bytes', 'Resident memory.', [[{}, process.memoryUsage.rss()]]);
  return registry.metrics();
}
