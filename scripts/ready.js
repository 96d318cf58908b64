// Makes a checkout runnable: installs the dependencies and builds, each only when it is out of date.
import { execFileSync } from 'node:child_process';
import { lstatSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (program, args) => execFileSync(program, args, { stdio: ['ignore', 2, 2] });

const isShared = lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink();
if (!isShared && changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.error('Installing the dependencies');
  run('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund']);
}

const sources = JSON.parse(readFileSync('tsconfig.json', 'utf8')).include.flatMap((folder) =>
  readdirSync(folder, { recursive: true }).map((name) => join(folder, name)),
);
const builtAt = changedAt('dist/workflow-bundle.js');
if ([...sources, 'package-lock.json', 'scripts/build.js'].some((path) => changedAt(path) > builtAt)) {
  console.error('Building');
  run(process.execPath, ['scripts/build.js']);
}
