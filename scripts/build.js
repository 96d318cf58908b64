// Compiles the source, then bundles the workflows so that a worker need not do it at every start.
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const path = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));

rmSync(path('dist'), { recursive: true, force: true });
execFileSync(process.execPath, [path('node_modules/typescript/bin/tsc'), '--project', path('.')], { stdio: 'inherit' });
chmodSync(path('dist/starters/cli/main.js'), 0o755);

// Every run evaluates its modules afresh. Through getters it evaluates those of its own lifecycle, not of all six.
const index = readFileSync(path('dist/workflows/index.js'), 'utf8');
const getters = [...index.matchAll(/export \{([^}]+)\} from ('[^']+')/g)].flatMap(([, names, file]) =>
  names.match(/\w+/g).map((name) => `get ${name}() { return require(${file}).${name}; },`),
);
writeFileSync(path('dist/workflows/on-demand.cjs'), `module.exports = {\n${getters.join('\n')}\n};\n`);

const { code } = await bundleWorkflowCode({
  workflowsPath: path('dist/workflows/on-demand.cjs'),
  // Loaded once instead of once a run, zod costs a run neither time nor memory. What is preloaded gets frozen, which
  // its functions bear and its schemas do not.
  preloadModules: ['zod'],
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(path('dist/workflow-bundle.js'), code);
