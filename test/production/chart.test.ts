import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { secrets } from '../../api/kubernetes.js';
import { lifecycles } from '../../api/lifecycles.js';
import { applyManifests, Kube, loadContext } from '../../clients/kubernetes/index.js';
import { parseYaml } from '../../clients/yaml.js';
import { freePort } from '../../sandbox/ports.js';
import { supervise } from '../../sandbox/process.js';
import { settingsFrom } from '../../workers/flags/index.js';
import { catalogSource } from '../catalog/support.js';
import { chartToken, hasHelm, helm, NO_HELM, renderChart } from '../support/chart.js';
import { whichProgram } from '../support/hosts/root.js';
import { eventually, startStack, type Stack } from '../support/stack.js';

let stack: Stack;

beforeAll(async () => {
  if (hasHelm) stack = await startStack({ crds: ['catalog'] });
});
beforeEach(({ skip }) => skip(!hasHelm, NO_HELM));
afterAll(() => stack?.stop());

const everything = {
  lifecycles,
  namespaces: ['default'],
  pullSecrets: ['slipway/pull'],
  caConfigMap: 'cas',
  registriesConfigMap: 'mirrors',
  clustercatalog: { tls: { secret: 'serving' }, networkPolicy: true },
  proxy: { https: 'http://proxy:3128', noProxy: 'temporal' },
  catalog: { unpack: 'job', jobNamespace: 'slipway' },
  temporal: {
    address: 'temporal:7233',
    apiKeySecret: 'key',
    tls: { enabled: true, clientSecret: 'client', caSecret: 'client', serverName: 'temporal' },
  },
  pxe: {
    serviceUrl: 'http://192.0.2.1:8082',
    httpBoot: true,
    allowedRegistries: ['a.example', 'b.example'],
    service: { type: 'NodePort' },
  },
  extraArgs: ['--log-level=debug'],
  extraEnv: [{ name: 'SLIPWAY_PLAIN_HTTP_REGISTRIES', value: 'a.example' }],
  image: { repository: 'registry.example.com/slipway', tag: '1', digest: `sha256:${'0'.repeat(64)}` },
  podLabels: { team: 'metal' },
  priorityClassName: 'system-cluster-critical',
  affinity: {
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'kubernetes.io/hostname' }] },
  },
};

async function clientAs(release: string, values: object) {
  const client = Kube.of({
    ...(await loadContext(stack.env)),
    user: { token: await chartToken(stack.kube, release, values) },
  });
  onTestFinished(() => client.close());
  return client;
}

test('the chart passes helm lint, and refuses a missing or misspelt value by name', async () => {
  expect(await helm(['lint', '--strict'], { ...everything, monitoring: { podMonitor: true, alerts: true } })).toContain(
    '0 chart(s) failed',
  );
  await expect(helm(['template', 'a'], {})).rejects.toThrow('Set lifecycles');
  await expect(helm(['template', 'a'], { lifecycles: ['catlog'] })).rejects.toThrow(/lifecycles/);
  await expect(helm(['template', 'a'], { lifecycles: ['catalog'], replica: 1 })).rejects.toThrow(/replica/);
});

test.for<[object, string]>([
  [{ temporal: { address: 'a:1', tls: { enable: true } } }, "'enable' not allowed"],
  [{ temporal: { address: 'a:1', tls: { enabled: 'no' } } }, '/temporal/tls/enabled'],
  [{ temporal: { address: 'http://a:1' } }, '/temporal/address'],
  [{ monitoring: { alert: true } }, "'alert' not allowed"],
  [{ pxe: { serviceUrl: '192.0.2.1' } }, '/pxe/serviceUrl'],
  [{ extraArgs: ['--namespaces=a'] }, 'Set namespaces, not --namespaces'],
  [{ extraArgs: ['--pull-secret', 'a/b'] }, 'Set pullSecrets, not --pull-secret'],
  [{ extraEnv: [{ name: 'SLIPWAY_CATALOG_UNPACK', value: 'job' }] }, 'Set catalog.unpack'],
])('the chart refuses %j', async ([values, complaint]) => {
  await expect(helm(['template', 'a'], { lifecycles: ['catalog'], ...values })).rejects.toMatchObject({
    stderr: expect.stringContaining(complaint),
  });
});

test("a real API server takes every object, and the workers' pod under the restricted profile", async () => {
  await stack.apply({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'slipway', labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });
  const applied: any[] = [];
  for await (const { object } of applyManifests(stack.kube, await renderChart('full', everything), {}))
    applied.push(object);
  const { replicas, template } = applied.find(({ kind }) => kind === 'Deployment').spec;
  await stack.apply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: 'slipway', name: 'worker' },
    spec: template.spec,
  });

  expect(replicas).toBe(2);
  expect(template).toMatchObject({
    metadata: { labels: { team: 'metal', 'app.kubernetes.io/instance': 'full' } },
    spec: {
      affinity: everything.affinity,
      priorityClassName: everything.priorityClassName,
      containers: [{ image: `registry.example.com/slipway:1@${everything.image.digest}` }],
    },
  });
  expect(applied.map(({ kind }) => kind)).toEqual(
    expect.arrayContaining(['Service', 'PodDisruptionBudget', 'Role', 'ClusterRole']),
  );
  const env = Object.fromEntries(template.spec.containers[0].env.map(({ name, value }: any) => [name, value]));
  expect(settingsFrom({}, env)).toMatchObject({
    lifecycles,
    namespaces: ['default'],
    healthListen: { port: 8081 },
    catalogUnpack: 'job',
    httpBoot: true,
    allowedRegistries: ['a.example', 'b.example'],
    caFile: '/etc/slipway/ca/ca.crt',
    registriesConf: '/etc/slipway/containers/registries.conf',
    catalogUrl: 'https://full-catalogs.slipway.svc',
  });
});

test("the catalogs' URL, Service, certificate and port agree", async () => {
  const rendered = await renderChart('olm', { lifecycles: ['clustercatalog'] });
  const of = (kind: string): any => rendered.find(({ manifest }) => manifest.kind === kind)!.manifest;
  const { containers, volumes } = of('Deployment').spec.template.spec;
  const [{ env, ports, volumeMounts, readinessProbe }] = containers;
  const settings = settingsFrom({}, Object.fromEntries(env.map(({ name, value }: any) => [name, value])));
  const host = `${of('Service').metadata.name}.slipway.svc`;

  expect(settings.catalogUrl).toBe(`https://${host}`);
  expect(of('Certificate').spec).toMatchObject({
    dnsNames: [host, `${host}.cluster.local`],
    issuerRef: { kind: 'ClusterIssuer', name: 'olmv1-ca' },
  });
  expect(ports).toContainEqual({
    name: of('Service').spec.ports[0].targetPort,
    containerPort: settings.catalogListen.port,
  });
  const { name } = volumes.find(({ secret }: any) => secret?.secretName === of('Certificate').spec.secretName);
  expect(settings.catalogTlsCert).toBe(`${volumeMounts.find((mount: any) => mount.name === name).mountPath}/tls.crt`);
  expect(readinessProbe.httpGet.path).toBe('/readyz/boot');
});

test('a catalog-only worker can read its pull Secret and no other', async () => {
  const client = await clientAs('catalog-only', { lifecycles: ['catalog'], pullSecrets: ['slipway/pull'] });
  const secret = (namespace: string, name: string) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace, name },
  });
  await stack.apply(secret('slipway', 'pull'), secret('slipway', 'other'), secret('default', 'pull'));

  await eventually(async () => expect(await client.get(secrets, { namespace: 'slipway', name: 'pull' })).toBeDefined());
  await expect(client.get(secrets, { namespace: 'default', name: 'pull' })).rejects.toMatchObject({ status: 403 });
  await expect(client.get(secrets, { namespace: 'slipway', name: 'other' })).rejects.toMatchObject({ status: 403 });
  await expect(client.list(secrets)).rejects.toMatchObject({ status: 403 });
});

test('with namespaces, no lifecycle reaches the Secrets of another', async () => {
  const client = await clientAs('limited', { lifecycles, namespaces: ['team-a'] });

  await eventually(async () => expect(await client.list(secrets, { namespace: 'team-a' })).toEqual([]));
  await expect(client.list(secrets, { namespace: 'default' })).rejects.toMatchObject({ status: 403 });
});

test('every alert links to an entry of the runbook', () => {
  const { rules } = (parseYaml(readFileSync('deploy/chart/alerts.yaml', 'utf8'), 'alerts') as any).groups[0];
  const entries = [...readFileSync('docs/runbook.md', 'utf8').matchAll(/^## (.*)/gm)].map(
    ([, title]) => `docs/runbook.md#${title!.toLowerCase()}`,
  );

  expect(rules.map(({ annotations }: any) => annotations.runbook_url)).toEqual(entries);
});

test('a real Prometheus raises the alerts of failed work and of a release without workers, and no other', async ({
  skip,
}) => {
  const prometheus = whichProgram('prometheus');
  skip(!prometheus && !process.env.CI, 'prometheus is not installed');
  const worker = await stack.startWorker('catalog');
  await stack.apply(catalogSource('bad', 'Not An Image'));
  const [config, address] = [join(stack.dir, 'prometheus.json'), `127.0.0.1:${await freePort()}`];
  const scrape = { job_name: 'slipway/alive', static_configs: [{ targets: [new URL(worker.healthUrl).host] }] };
  const ruleFiles = [];
  for (const release of ['alive', 'dead']) {
    const objects = await renderChart(release, { lifecycles: ['catalog'], monitoring: { alerts: true } });
    const { spec }: any = objects.find(({ manifest }) => manifest.kind === 'PrometheusRule')!.manifest;
    ruleFiles.push(join(stack.dir, `${release}.json`));
    writeFileSync(ruleFiles.at(-1)!, JSON.stringify(spec));
  }
  writeFileSync(
    config,
    JSON.stringify({
      global: { scrape_interval: '2s', evaluation_interval: '2s' },
      rule_files: ruleFiles,
      scrape_configs: [scrape],
    }),
  );
  const args = [`--config.file=${config}`, `--storage.tsdb.path=${stack.dir}/tsdb`, `--web.listen-address=${address}`];
  const server = supervise({ program: prometheus!, args, logFile: join(stack.dir, 'prometheus.log') });
  onTestFinished(() => server.kill());
  const expectAlerts = (...expected: string[]) =>
    eventually(async () => {
      const { data }: any = await (await fetch(`http://${address}/api/v1/alerts`)).json();
      expect(data.alerts.map(({ labels }: any) => `${labels.job} ${labels.alertname}`).sort()).toEqual(expected);
    });

  await expectAlerts('slipway/alive SlipwayObjectFailed', 'slipway/dead SlipwayNoWorker');

  await stack.client.workflow.start('noSuchWorkflow', { taskQueue: 'slipway', workflowId: 'broken' });
  await stack.client.workflow.start('destroyPowerVS', { taskQueue: 'slipway', workflowId: 'no-input' });
  await expectAlerts(
    'slipway/alive SlipwayObjectFailed',
    'slipway/alive SlipwayPowerVSFailed',
    'slipway/alive SlipwayWorkflowTasksFailing',
    'slipway/dead SlipwayNoWorker',
  );
});

test('the monitoring objects take the labels that a Prometheus selects by, and the alerts another job', async () => {
  const monitoring = { podMonitor: true, alerts: true, labels: { release: 'prometheus' }, job: 'pods' };
  const objects = (await renderChart('a', { lifecycles: ['catalog'], monitoring }))
    .map(({ manifest }): any => manifest)
    .filter(({ apiVersion }) => apiVersion.startsWith('monitoring.'));

  expect(objects.map(({ metadata }) => metadata.labels.release)).toEqual(['prometheus', 'prometheus']);
  for (const { expr } of objects[1].spec.groups[0].rules) expect(expr).toContain('{job="pods"');
});
