/**
 * Turns a cloud-config into the script of one attempt to join. The script keeps a ledger on the host, from which a later
 * attempt leaves out what has been done.
 */
import { posix } from 'node:path';
import { blocked } from '../../../api/problem.js';
import { hashOf, hashOfText } from '../../../clients/hash.js';
import { sh } from '../../../clients/ssh/shell.js';
import { SUCCESS_FILE, type CloudConfig, type CloudFile } from './cloud-config.js';

export const LEDGER = '/var/lib/slipway/ledger';
/** Both are lost when the host restarts, like the effects of the commands that they stand for. */
export const BOOT_ID = '/run/slipway/boot';
const SAVED_ENVIRONMENT = '/run/slipway/environment';

export const JOIN_BEGINS = '--- slipway: kubeadm begins';
export const JOIN_LABEL = 'join';

export interface LedgerEntry {
  attempt: number;
  boot: string;
  /** Such as `runcmd[2]`, `write_files[0]` or `join`. */
  label: string;
  /** Follows from the content, so that an edited command is a new one. */
  id: string;
  /** Undefined if it began and never ended. */
  code?: number;
}

export interface JoinHistory {
  ledger: LedgerEntry[];
  /** The present boot. */
  boot: string;
  /** An interrupted attempt got far enough: only the commands after the join are left. */
  hasJoined: boolean;
}

export interface JoinPlan {
  script: string;
  /** The script reads these from `<inputFolder>/<index>`. */
  inputs: Buffer[];
}

export function parseLedger(text: string): LedgerEntry[] {
  const entries = new Map<string, LedgerEntry>();
  for (const [, attempt, boot = '', label = '', id = '', code] of text.matchAll(
    /^(\d+) (\S+) (\S+) (\w+) (\d+|-)$/gm,
  )) {
    const entry = { attempt: Number(attempt), boot, label, id, ...(code !== '-' && { code: Number(code) }) };
    entries.set(`${attempt} ${label}`, entry);
  }
  return [...entries.values()];
}

export function planJoin(config: CloudConfig, history: JoinHistory, attempt: number, inputFolder: string): JoinPlan {
  const files = mergeAppends(config.files);
  const bootcmd = identify(config.bootcmd, 'bootcmd');
  const runcmd = identify(config.runcmd, 'runcmd');
  const isDue = (command: Command): boolean => isCommandDue(command, history);
  const before = (commands: Command[]): string[] => (history.hasJoined ? [] : commands.filter(isDue).map(runCommand));

  const lines = [
    prelude(attempt, history.boot),
    ...before(bootcmd),
    ...files.map((file, index) => writeFile(file, `${inputFolder}/${index}`, history)),
    ...before(runcmd.slice(0, config.joinIndex)),
    join(history.hasJoined ? undefined : config.runcmd[config.joinIndex]),
    ...runcmd
      .slice(config.joinIndex + 1)
      .filter(isDue)
      .map(runCommand),
    'exit 0\n',
  ];
  return { script: lines.join('\n'), inputs: files.map(({ content }) => content) };
}

interface Command {
  label: string;
  id: string;
  text: string;
}

function identify(texts: string[], key: string): Command[] {
  return texts.map((text, index) => {
    const repeat = texts.slice(0, index).filter((earlier) => earlier === text).length;
    return { label: `${key}[${index}]`, id: hashOf([key, text, repeat]), text };
  });
}

function isCommandDue({ label, id }: Command, { ledger, boot, hasJoined }: JoinHistory): boolean {
  const runs = ledger.filter((entry) => entry.id === id);
  if (hasJoined) return !runs.some((run) => run.code !== undefined || run.boot === boot);

  const run = runs.find((entry) => entry.boot === boot);
  if (run !== undefined && run.code === undefined) {
    // Skipping it could pass over a check that was put there to stop the join.
    throw blocked('BootstrapCommandFailed', `${label} ended the bootstrap script, and no command is run twice`, {
      fix: `See /var/lib/slipway/jobs/join-${run.attempt}/log on the host. Change the command, or restart the host to run all of them again.`,
    });
  }
  return run === undefined;
}

/** `slipway_end` keeps `$?`, and `&& :` keeps it from tripping a `set -e` of the user's. */
function prelude(attempt: number, boot: string): string {
  return sh`cd /
umask 022
[ ! -e ${SAVED_ENVIRONMENT} ] || . ${SAVED_ENVIRONMENT}
[ ! -d "$PWD" ] || cd "$PWD"
slipway_note() { echo ${attempt} ${boot} "$@" >>${LEDGER}; command -p sync ${LEDGER}; }
slipway_begin() { set -- "$1" "$2" $?; slipway_note "$1" "$2" -; return "$3"; }
slipway_end() { export PWD; export -p >${SAVED_ENVIRONMENT}; slipway_note "$@"; return "$3"; }`;
}

function runCommand({ label, id, text }: Command): string {
  return [sh`slipway_begin ${label} ${id} && :`, text, '', sh`slipway_end ${label} ${id} $? && :`].join('\n');
}

function join(command: string | undefined): string {
  const start = sh`mkdir -p ${posix.dirname(SUCCESS_FILE)}; rm -f ${SUCCESS_FILE}; echo ${JOIN_BEGINS}`;
  const text = command ?? sh`rm -f /etc/kubernetes/bootstrap-kubelet.conf; echo success >${SUCCESS_FILE}`;
  return [
    start,
    sh`slipway_begin ${JOIN_LABEL} kubeadm`,
    text,
    '',
    'slipway_code=$?',
    ...(text.includes(SUCCESS_FILE) ? [sh`[ -e ${SUCCESS_FILE} ] || [ $slipway_code != 0 ] || slipway_code=1`] : []),
    // The ledger may say that the host has joined only once kubeadm's files are on the disk.
    'command -p sync',
    sh`slipway_end ${JOIN_LABEL} kubeadm $slipway_code || exit`,
  ].join('\n');
}

/** One write for each path, so that repeating it can never append twice. */
function mergeAppends(files: CloudFile[]): (CloudFile & { label: string })[] {
  const byPath = new Map<string, CloudFile & { label: string }>();
  files.forEach((file, index) => {
    const earlier = file.append ? byPath.get(file.path) : undefined;
    const merged = earlier && { content: Buffer.concat([earlier.content, file.content]), append: earlier.append };
    byPath.set(file.path, { ...file, ...merged, label: `write_files[${index}]` });
  });
  return [...byPath.values()];
}

function writeFile(file: CloudFile & { label: string }, source: string, history: JoinHistory): string {
  const { path, owner, mode, append, label } = file;
  const pathId = hashOf(path);
  const id = pathId + hashOf([owner, mode, append, hashOfText(file.content)]);
  const copy = append ? sh`cat ${source} >>${path}` : sh`cat ${source} >${path}`;
  const write = [
    sh`slipway_begin ${label} ${id} && :`,
    sh`mkdir -p ${posix.dirname(path)} && (umask 077 && ` +
      copy +
      sh`) && chown ${owner} ${path} && chmod ${mode} ${path}`,
    sh`slipway_end ${label} ${id} $? || exit`,
  ].join('\n');

  // Commands that will not run again may have edited the file, so it is then left as it is.
  const keepsEdits = (entry: LedgerEntry): boolean => append || history.hasJoined || entry.boot === history.boot;
  const writes = history.ledger.filter((entry) => entry.id.startsWith(pathId));
  const stillThere = append ? writes : writes.slice(-1);
  const isWritten = stillThere.some((entry) => entry.id === id && entry.code === 0 && keepsEdits(entry));
  return isWritten ? sh`if [ ! -e ${path} ]; then\n` + `${write}\nfi` : write;
}
