export type * from '../api/index.js';
export { Problem, type ProblemFacts } from '../api/problem.js';
export type { Progress, StepProgress } from '../api/runs.js';
export { Catalogs, type PackageDiff, type PackageRow, type UpgradePath, type VersionRow } from './catalogs.js';
export {
  Slipway,
  type InputOf,
  type ResultOf,
  type RunHandle,
  type SlipwayOptions,
  type Status,
  type WorkflowType,
} from './client.js';
export type { Timing } from './schedules.js';
export type { RunStatus, StatusRow } from './status.js';
