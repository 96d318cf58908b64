import { explain } from '../../api/problem.js';
import type { Slipway } from '../client.js';
import type { LogOptions } from '../logs.js';
import { printJson, printQuoted, say } from './terminal.js';

export async function logs(slipway: Slipway, id: string, options: LogOptions & { json?: boolean }): Promise<void> {
  const all = await slipway.logs(id, options);
  if (options.json) printJson(all);
  for (const { source, text, problem } of all) {
    if (problem) say(`slipway: ${source}: ${explain(problem)}`);
    else if (!text) say(`${source}: nothing is logged.`);
    else if (!options.json) printQuoted(all.length > 1 ? `==> ${source} <==\n${text}\n` : text);
  }
  if (all.some(({ problem }) => problem)) process.exitCode = 1;
}

export async function supportBundle(slipway: Slipway, id: string, file: string, json?: boolean): Promise<void> {
  const bundle = await slipway.supportBundle(id, file);
  if (json) return printJson(bundle);
  for (const line of bundle.missing) say(`warning: ${line}`);
  say(
    `${file} has ${bundle.entries.length} files. Secrets are masked, but a log can hold anything: read it before you share it.`,
  );
}
