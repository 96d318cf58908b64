export { chartLayerType, hasOnlyLocalSchemas, indexUrlOf, versionsIn } from './charts.js';
export {
  renderRelease,
  showCrds,
  uninstallRelease,
  upgradeRelease,
  type ChartInput,
  type ReleaseTarget,
} from './commands.js';
export { helmVersion, type HelmResult } from './program.js';
export { listRevisions, readRevision, writeRevision, type Revision } from './revisions.js';
