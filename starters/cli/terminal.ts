import { InvalidArgumentError } from 'commander';
import { parseDuration } from '../../api/duration.js';
import { escapeControls } from '../../api/escape.js';
import type { ProblemFacts } from '../../api/problem.js';

/** A result, on stdout. */
export function print(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

/** A result that is someone else's text, such as a log: what looks like advice in it stays as it is. */
export function printQuoted(text: string): void {
  process.stdout.write(`${harmless(text)}\n`);
}

let format = (value: unknown): string => `${JSON.stringify(value, undefined, 2) ?? 'null'}\n`;

/** A result for scripts: JSON, unless `printAs` has chosen otherwise. */
export function printJson(value: unknown): void {
  process.stdout.write(escapeControls(format(value)));
}

export function printAs(chosen: typeof format): void {
  format = chosen;
}

/** Progress and advice, on stderr. */
export function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function exitCodeOf({ reason }: ProblemFacts): number {
  return reason === 'InvalidInput' || reason === 'NotFound' ? 2 : 1;
}

export function printable(text: string): string {
  return harmless(completeAdvice(text));
}

/** Messages hold users' and servers' text, which must not drive the terminal. */
function harmless(text: string): string {
  return escapeControls(text.replaceAll('\r\n', '\n').replaceAll('\t', ' '));
}

let completeAdvice = (text: string): string => text;

/** Workers write advice without knowing how this command reaches them. */
export function completeAdviceWith(complete: typeof completeAdvice): void {
  completeAdvice = complete;
}

export function table(cells: string[][]): string {
  const rows = cells.map((row) => row.map(printable));
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  const lineOf = (row: string[]): string =>
    row.map((cell, column) => cell.replace(/\n/g, ' ').padEnd(widths[column] ?? 0)).join('  ');
  return rows.map((row) => lineOf(row).trimEnd()).join('\n');
}

export function example(...lines: string[]): string {
  return `\nExample:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

export function durationArgument(text: string): number {
  const ms = parseDuration(text);
  if (!ms) throw new InvalidArgumentError('Give a duration such as 30s, 5m or 1h30m.');
  return ms;
}

/** kubectl also takes `-o=json`. */
export function shortValue(text: string): string {
  return text.replace(/^=/, '');
}

/** Aborts at Ctrl-C, SIGTERM or a closed terminal. npm passes Ctrl-C on a second time, so repeats are ignored. */
export function untilStopped(): AbortSignal {
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop.abort());
  return stop.signal;
}

let runsTheWorker = false;

/** Notes that this command has started the embedded stack, which stops with it. */
export function suspendWorkAtExit(): void {
  runsTheWorker = true;
}

export function whatBecomesOfTheWork(id?: string): string {
  return runsTheWorker
    ? 'The work is suspended: the same command goes on from there.'
    : `The work goes on: see \`slipway status${id ? ` ${id}` : ''}\`.`;
}

export function workEndsWithCommand(): boolean {
  return runsTheWorker;
}
