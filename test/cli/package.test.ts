/** The package as users get it: installed outside the checkout, which needs the npm registry or its cache. */
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { pushCatalog } from '../../sandbox/index.js';
import { withoutCredentials } from '../../sandbox/stack.js';
import { eventually } from '../support/stack.js';

const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
afterAll(() => rmSync(dir, { recursive: true, force: true }), 600_000);
const env = Object.fromEntries(
  Object.entries(withoutCredentials(process.env)).filter(([name]) => !/^npm_|^NODE_ENV$/.test(name)),
);
const run = (cwd: string, program: string, args: string[], more = {}) =>
  promisify(execFile)(program, args, { cwd, env: { ...env, ...more }, maxBuffer: 1 << 24 });

/** More Node binaries to try the package on, separated by colons. */
const nodes = [process.execPath, ...(process.env.SLIPWAY_TEST_NODES?.split(':') ?? [])];

/** The files that git would give a new clone, as a repository of their own. */
async function cloneInto(folder: string) {
  const { stdout } = await run('.', 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of stdout.split('\0').filter(Boolean)) cpSync(file, join(folder, file));
  await run(folder, 'sh', [
    '-ec',
    'git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm test',
  ]);
}

async function expectMainJob(node: string, bin: string, project?: string) {
  const state = mkdtempSync(join(dir, 'sandbox-'));
  const sandbox = spawn(node, [bin, 'sandbox', '--json', '--dir', state], {
    cwd: dir,
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  onTestFinished(() => void sandbox.kill('SIGKILL'));
  const printed = { stdout: '', stderr: '' };
  sandbox.stdout.on('data', (text) => (printed.stdout += text));
  sandbox.stderr.on('data', (text) => (printed.stderr += text));
  await eventually(() => expect(printed.stderr).toMatch(/Ctrl-C|slipway: /), 400_000);
  expect(printed.stderr).toContain('The Temporal UI is at http://127.0.0.1');
  const variables = JSON.parse(printed.stdout);

  await pushCatalog({
    host: variables.SLIPWAY_REGISTRY,
    repository: 'examples/harbour',
    tag: 'latest',
    folder: 'examples/catalog/operators',
  });
  writeFileSync(
    join(dir, 'catalog.yaml'),
    readFileSync('examples/catalog/catalog-source.yaml', 'utf8').replaceAll('REGISTRY', variables.SLIPWAY_REGISTRY),
  );
  const { stdout } = await run(dir, node, [bin, 'apply', '-f', 'catalog.yaml', '--timeout', '2m'], variables);
  expect(stdout).toBe('catalog/harbour  Ready  2 packages and 3 bundles are published\n');

  if (project) {
    const program = `import { Slipway } from 'slipway';
      import { createCatalogActivities } from 'slipway/activities';
      import { syncCatalog } from 'slipway/workflows';
      const slipway = new Slipway();
      console.log((await slipway.execute('syncCatalog', { name: 'harbour' })).bundles, createCatalogActivities.name, syncCatalog.name);
      await slipway.close();`;
    expect((await run(project, node, ['--input-type=module', '-e', program], variables)).stdout).toBe(
      '3 createCatalogActivities syncCatalog\n',
    );
  }

  sandbox.kill('SIGINT');
  expect((await once(sandbox, 'exit'))[0]).toBe(0);
  expect((await run(dir, 'ps', ['-eo', 'args'])).stdout).not.toContain(state);
}

/** The example passes the type checker against the installed package, and the same with a misspelt field does not. */
async function expectTypes(project: string) {
  const example = readFileSync('examples/site/from-inventory.ts', 'utf8');
  writeFileSync(join(project, 'right.ts'), example);
  writeFileSync(join(project, 'wrong.ts'), example.replace('maxUnavailable', 'maxUnavailible'));
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --types node right.ts wrong.ts'.split(' ');
  await expect(run(project, resolve('node_modules/.bin/tsc'), flags)).rejects.toMatchObject({
    stdout: expect.stringMatching(/^wrong.ts\(.*'maxUnavailible' does not exist.*\n$/),
  });
}

test(`installed from npm pack, the sandbox and apply publish a catalog on ${nodes.length} version(s) of Node`, async () => {
  const clone = join(dir, 'to-pack');
  await cloneInto(clone);
  symlinkSync(resolve('node_modules'), join(clone, 'node_modules'));
  await run(clone, 'npm', ['pack', '--pack-destination', dir]);
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  await run(dir, 'npm', [
    'install',
    '-g',
    '--ignore-scripts',
    '--prefer-offline',
    '--prefix',
    join(dir, 'global'),
    `./slipway-${version}.tgz`,
  ]);

  for (const node of nodes) await expectMainJob(node, join(dir, 'global/bin/slipway'));
}, 1_200_000);

test('installed from a git URL, they do too, and the library can be imported and is typed', async () => {
  const [clone, project] = [join(dir, 'clone'), join(dir, 'project')];
  await cloneInto(clone);
  mkdirSync(project);
  const { allowScripts } = JSON.parse(readFileSync('package.json', 'utf8'));
  writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module', allowScripts }));
  await run(project, 'npm', ['install', '--prefer-offline', `git+file://${clone}`]);

  await expectTypes(project);
  await expectMainJob(process.execPath, join(project, 'node_modules/.bin/slipway'), project);
}, 1_200_000);

test('npm start -- --once shows every lifecycle and exits 0', async () => {
  const { stdout } = await run('.', process.execPath, ['dist/examples/tour/main.js', '--once']);

  expect(stdout).toMatch(/^lighthouse +lighthouse.v1.0.0, lighthouse.v1.1.0/m);
  expect(stdout).toMatch(/^{"defaultChannel":"stable",.*"name":"tugboat".*^1.0.0 +1.1.0 +replaces/ms);
  expect(stdout).toMatch(/SIMULATED BMC.*^The machine's starts: Pxe$/ms);
  expect(stdout).toMatch(/The Temporal UI is at http:\/\/127.0.0.1:\d+\n$/);
}, 600_000);
