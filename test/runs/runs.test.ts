/** What every lifecycle gets from the shared loop, shown on the catalog. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { catalogSources } from '../../api/catalog/index.js';
import type { Progress } from '../../api/runs.js';
import { pushCatalog, startRegistry, type Registry } from '../../sandbox/index.js';
import { catalogSource, objectsOf, removeCatalog } from '../catalog/support.js';
import { eventsOfLastPass, recordHistory } from '../support/histories.js';
import { eventually, spawnCli, startStack, type Stack, type TestWorker } from '../support/stack.js';

let stack: Stack;
let registry: Registry;
let worker: TestWorker;

const push = (repository: string) =>
  pushCatalog({ host: registry.host, repository, tag: '1', folder: 'examples/catalog/operators' });
const source = (name: string, repository = 'harbour') => catalogSource(name, `${registry.host}/${repository}:1`);
const start = (workflowId: string, input: unknown) =>
  stack.client.workflow.start('syncCatalog', { workflowId, taskQueue: 'slipway', args: [input] });
const progressOf = (id: string) => stack.client.workflow.getHandle(id).query<Progress>('progress');

beforeAll(async () => {
  stack = await startStack({ crds: ['catalog'], ui: true });
  registry = await startRegistry({ dir: `${stack.dir}/registry` });
  await push('harbour');
  worker = await stack.startWorker('catalog', { viaProxy: true, args: ['--sweep-interval', '2s'] });
});
afterAll(async () => {
  await registry?.stop();
  await stack?.stop();
});

test('200 callers at once, under IDs of their own, all get the result of work done once', async () => {
  await stack.apply(source('popular'));
  const callers = await Promise.all(
    Array.from({ length: 200 }, (_, index) => start(`caller-${index}`, { name: 'popular' })),
  );
  const results = await Promise.all(callers.map((caller) => caller.result()));

  expect(results).toMatchObject(callers.map(() => ({ state: 'Ready', packages: 2, bundles: 3 })));
  expect(stack.writes().filter(({ method }) => method === 'POST')).toHaveLength(5);
  await recordHistory(stack.client, 'catalog-handed-over', 'caller-0');
}, 400_000);

test("a caller ends with the object's failure", async () => {
  await stack.apply(catalogSource('bad', 'Not An Image'));

  await expect((await start('caller-of-bad', { name: 'bad' })).result()).rejects.toMatchObject({
    cause: { type: 'InvalidReference', nonRetryable: true },
  });
  await expect(stack.slipway.execute('syncCatalog', { name: 'bad' })).rejects.toMatchObject({
    facts: { kind: 'blocked', reason: 'InvalidReference' },
  });
});

test.for([[undefined], [{}], [{ name: 'Upper' }], [{ name: 'a', nmae: 'b' }], ['text']])(
  'the input %j is refused before any step',
  async ([input]) => {
    const handle = await start('invalid', input);

    await expect(handle.result()).rejects.toMatchObject({
      cause: { type: 'InvalidInput', message: expect.stringContaining('The input of syncCatalog') },
    });
    expect((await handle.fetchHistory()).events!.filter((event) => event.activityTaskScheduledEventAttributes)).toEqual(
      [],
    );
  },
);

test("cancelling a caller leaves the object's run alone, and a terminated run is started again", async () => {
  await stack.apply(source('patient', 'patient'));
  const { run } = await stack.untilState('catalog/patient', 'Waiting');
  const caller = await start('impatient', { name: 'patient' });
  await eventually(async () =>
    expect((await caller.describe()).raw.pendingActivities?.[0]?.activityType?.name).toBe('followRun'),
  );
  expect(await progressOf('impatient')).toMatchObject({
    id: 'catalog/patient',
    step: 'Handed over to catalog/patient',
  });

  await caller.cancel();
  await expect(caller.result()).rejects.toMatchObject({ cause: { name: 'CancelledFailure' } });
  expect(await stack.slipway.latestRun('catalog/patient')).toMatchObject({ runId: run!.runId, status: 'RUNNING' });

  await stack.client.workflow.getHandle('catalog/patient').terminate();
  await push('patient');
  await stack.untilState('catalog/patient', 'Ready');
});

test('a waiting run tells its step, attempt, error and next retry, and an edit ends the wait', async () => {
  await stack.apply(source('edited', 'absent'));
  const waiting = await eventually(async () => {
    const progress = await progressOf('catalog/edited');
    expect(progress).toMatchObject({ state: 'waiting', step: 'Resolve the image', problem: { kind: 'waiting' } });
    expect(progress.attempt).toBeGreaterThan(2);
    return progress;
  });
  expect(waiting.nextRetryAt).toBeGreaterThan(waiting.steps[0]!.startedAt);

  await stack.apply(source('edited'));
  const { run } = await stack.untilState('catalog/edited', 'Ready');
  expect(run!.progress).toMatchObject({ state: 'done', attempt: 1 });
  expect(run!.url).toContain('/namespaces/default/workflows/catalog%2Fedited/');
});

test('a waiting run adds at most 12 events a pass, and its one open line names the cause', async () => {
  await stack.apply(source('thrifty', 'absent'));
  await eventually(async () => expect((await progressOf('catalog/thrifty')).attempt).toBeGreaterThan(4));
  const events = await eventsOfLastPass(stack.client, 'catalog/thrifty', 'readCatalogSource', /Waiting: .*absent:1/);
  expect(events).toBeLessThanOrEqual(12);
  await recordHistory(stack.client, 'catalog-waiting-in-step', 'catalog/thrifty');
  // The status counts the attempts that the workflow does not see.
  const { attempt } = await progressOf('catalog/thrifty');
  await expect
    .poll(async () => (await stack.slipway.latestRun('catalog/thrifty'))?.progress?.attempt)
    .toBeGreaterThan(attempt);
});

test('a pause lets the step in flight end, starts no other, and is kept on the object', async () => {
  const held = stack.proxy.holdOnce({ method: 'GET', path: /catalogsources\/held$/ });
  await stack.apply(source('held'));
  await held.reached;
  expect(await stack.cli(['pause', 'catalog/held'])).toMatchObject({ code: 0, stdout: 'catalog/held paused\n' });
  held.release();

  await eventually(async () => expect((await progressOf('catalog/held')).state).toBe('paused'));
  expect((await stack.kube.get(catalogSources, { name: 'held' }))?.metadata.annotations).toEqual({
    'slipway.dev/paused': 'true',
  });
  expect(await stack.cli(['sync', 'catalog/held'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('slipway resume catalog/held'),
  });
  expect((await objectsOf(stack.kube, 'held')).bundles).toEqual([]);

  await stack.kube.patch(
    catalogSources,
    { name: 'held' },
    { metadata: { annotations: { 'slipway.dev/paused': null } } },
  );
  await stack.untilState('catalog/held', 'Ready');
});

test('the pause signal holds a run until the resume signal', async () => {
  const handle = await stack.client.workflow.signalWithStart('syncCatalog', {
    workflowId: 'catalog/popular',
    taskQueue: 'slipway',
    args: [{ name: 'popular' }],
    signal: 'pause',
  });
  await eventually(async () =>
    expect(await progressOf('catalog/popular')).toMatchObject({ state: 'paused', steps: [] }),
  );

  await handle.signal('resume');
  expect(await handle.result()).toMatchObject({ state: 'Ready' });
});

test('--all pauses and resumes everything', async () => {
  const states = async () => new Set((await stack.slipway.list()).map(({ state }) => state));
  await stack.cli(['pause', '--all']);
  expect(await states()).toEqual(new Set(['Paused']));

  await stack.cli(['resume', '--all']);
  expect(await states()).not.toContain('Paused');
});

test("a Schedule set by hand overrides the object's, survives a bad cron, and deletes itself when its object is gone", async () => {
  const schedule = stack.client.schedule.getHandle('catalog/timed');
  await stack.apply({ ...source('timed'), spec: { ...source('timed').spec, pollingInterval: '240h' } });
  await eventually(() => schedule.describe());

  expect((await stack.cli(['schedule', 'catalog/timed', '--cron', 'whenever'])).code).toBe(2);
  expect((await stack.cli(['schedule', 'catalog/timed', '--every', '480h'])).code).toBe(0);
  expect((await stack.slipway.status('catalog/timed')).schedule).toMatch(/^every 20d, set with/);
  expect((await stack.cli(['schedule', 'catalog/timed', '--delete'])).code).toBe(0);
  await eventually(async () =>
    expect((await stack.slipway.status('catalog/timed')).schedule).toMatch(/^every 10d, as the object asks/),
  );
  expect((await stack.cli(['schedule', 'catalog/timed', '--cron', '0 3 1 1 *'])).code).toBe(0);

  await removeCatalog(stack, 'timed');
  await schedule.trigger();
  await eventually(() => expect(schedule.describe()).rejects.toThrow(/not found|completed/i));
});

test('apply stops following at --timeout or Ctrl-C, and says that the work goes on', async () => {
  const input = JSON.stringify(source('slow', 'absent'));
  expect(await stack.cli(['apply', '-f', '-', '--timeout', '2s'], { input })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('The work goes on'),
  });

  const following = spawnCli(['apply', '-f', '-'], stack.env, input);
  await eventually(() => expect(following.output()).toMatch(/Waiting: .*absent:1/));
  following.child.kill('SIGINT');
  expect(await following.ended).toMatchObject({ code: 130, stderr: expect.stringContaining('The work goes on') });
  expect((await stack.slipway.latestRun('catalog/slow'))?.status).toBe('RUNNING');
});

const manifest = (name: string) =>
  `---\n# é\n---\napiVersion: core.catalogd.io/v1beta1\nkind: CatalogSource\nmetadata:\n  name: ${name}\n  annotations: {note: café}\nspec:\n  image: ${registry.host}/harbour:1\n---\n`;

test.for([
  ['bom-crlf', (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`)],
  ['utf-16', (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le')],
] as const)('a manifest saved as %s is applied like the clean one', async ([name, encode]) => {
  expect(await stack.cli(['apply', '-f', '-', '--no-wait'], { input: encode(manifest(name)) })).toMatchObject({
    code: 0,
    stdout: `catalog/${name}\n`,
  });
  expect((await stack.kube.get(catalogSources, { name }))?.metadata.annotations?.note).toBe('café');
});

test.for([
  ['a syntax error', () => `${manifest('never')}a: [\n`, /stdin.*1[23]/],
  ['a misspelt field', () => manifest('never').replace('image:', 'imgae:'), /stdin:\d+.*imgae/],
  ['a number for a name', () => manifest('1.30'), /metadata.name: .*quotes/],
  [
    'a number for text',
    () => `${manifest('never').slice(0, -4)}  pollingInterval: 1.30\n`,
    /never: .spec.pollingInterval: must be text/,
  ],
  ['no object', () => '---\n', /no manifests/],
  [
    'a Secret whose value is no text',
    () => 'apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {pin: 123456789}\n',
    /^(?!.*123456789).*Secret default\/a/,
  ],
] as const)('a manifest with %s is refused with exit code 2', async ([, text, cause]) => {
  expect(await stack.cli(['apply', '-f', '-'], { input: text() })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(cause),
  });
  expect(await stack.kube.get(catalogSources, { name: 'never' })).toBeUndefined();
});

test('the worker is healthy and ready, and its metrics count objects and time steps', async () => {
  const get = (path: string) => fetch(worker.healthUrl + path);
  expect((await get('/healthz')).status).toBe(200);
  await eventually(async () => expect((await get('/readyz')).status).toBe(200));

  const metrics = await (await get('/metrics')).text();
  expect(metrics).toMatch(/^slipway_objects{lifecycle="catalog",state="Failed"} 1$/m);
  expect(metrics).toMatch(/^slipway_watch_age_seconds{resource="catalogsources"} /m);
  expect(metrics).toMatch(/^temporal_activity_execution_latency_bucket{.*activity_type="publishCatalog"/m);
  expect(
    worker
      .log()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toContainEqual(expect.objectContaining({ workflowId: 'catalog/bad', state: 'Failed' }));
});

test('a dry run prints the plan and stores nothing', async () => {
  const input = JSON.stringify(catalogSource('planned', 'localhost:1/a', { pollingInterval: '90m' }));

  expect((await stack.cli(['apply', '-f', '-', '--dry-run'], { input })).stdout).toContain(
    'publish localhost:1/a:latest, and poll it every 1h30m',
  );
  expect(await stack.kube.get(catalogSources, { name: 'planned' })).toBeUndefined();
});
