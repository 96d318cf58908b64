// Compiles the source, then bundles the workflows so that a worker need not do it at every start.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const path = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));

rmSync(path('dist'), { recursive: true, force: true });
execFileSync(process.execPath, [path('node_modules/typescript/bin/tsc'), '--project', path('.')], { stdio: 'inherit' });
chmodSync(path('dist/starters/cli/main.js'), 0o755);

const { code } = await bundleWorkflowCode({
  workflowsPath: path('dist/workflows/index.js'),
  // Loaded once instead of once a run, zod costs a run neither time nor memory. What is preloaded gets frozen, which
  // its functions bear and its schemas do not.
  preloadModules: ['zod'],
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(path('dist/workflow-bundle.js'), code);
