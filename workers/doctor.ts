import { blocked, explain, messageOf } from '../api/problem.js';
import type { NamespacedRef } from '../api/targets.js';
import { print, printJson } from '../starters/cli/terminal.js';
import { Slipway } from '../starters/client.js';
import { examine, type Finding } from '../starters/doctor.js';
import { createContext } from './context.js';
import { namespacedName } from './flags/flag.js';
import { settingsFrom } from './flags/index.js';
import { createLog } from './log.js';

const marks: Record<Finding['state'], string> = { ok: '✔', warning: '!', failed: '✖' };

/** `slipway doctor`. It reaches registries as a worker with the same flags and variables would. */
export async function doctor(given: Record<string, string | boolean | undefined>): Promise<void> {
  const named = Boolean(given.lifecycles ?? process.env.SLIPWAY_LIFECYCLES);
  const settings = settingsFrom(named ? given : { ...given, lifecycles: 'all' }, process.env);
  const { namespaces, catalogUnpack, catalogJobNamespace, allowedRegistries } = settings;
  const examination = {
    slipway: new Slipway(),
    oci: createContext(settings, createLog('error'), new AbortController().signal).oci,
    lifecycles: named ? settings.lifecycles : [],
    namespaces,
    pullSecrets: settings.pullSecret,
    jobNamespace: catalogUnpack === 'job' ? catalogJobNamespace : undefined,
    serviceAccount: typeof given.serviceAccount === 'string' ? accountOf(given.serviceAccount) : undefined,
    bootRegistries: allowedRegistries,
  };
  const findings: Finding[] = [];
  for await (const finding of examine(examination)) {
    findings.push(finding);
    if (!given.json) print(`${marks[finding.state]} ${finding.check}: ${explain(finding)}`);
  }
  if (given.json) printJson(findings);
  if (findings.some(({ state }) => state === 'failed')) process.exitCode = 1;
}

function accountOf(text: string): NamespacedRef {
  try {
    return namespacedName(text);
  } catch (error) {
    throw blocked('InvalidInput', `--service-account ${messageOf(error)}`);
  }
}
