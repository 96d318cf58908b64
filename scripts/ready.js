// Makes a checkout runnable: installs the dependencies and builds, each only when it is out of date.
import { execFileSync } from 'node:child_process';
import { lstatSync, statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (program, args) => execFileSync(program, args, { stdio: ['ignore', 2, 2] });

const isShared = lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink();
if (!isShared && changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.error('Installing the dependencies');
  run('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund']);
}

run(process.execPath, ['scripts/build.js', '--if-stale']);
