/** The IDs for completion. Loading the client and listing is too slow for a Tab, so the last list is kept in a file. */
import { mkdirSync, readFileSync, renameSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { StatusRow } from '../status.js';
import type { Connection } from './connection.js';

/** An older list still answers, while a process of its own fetches the next. */
const freshMs = 30_000;
const patienceMs = 5000;

/** What `pick` finds among the IDs. If that is nothing, the cluster is asked. A Tab starts no embedded stack. */
export async function amongIds(given: Connection, pick: (ids: string[]) => string[]): Promise<string[]> {
  if (given.state !== undefined) return pick(read(join(given.state, 'ids.json')).ids);
  const { file, cluster } = placeOf(given);
  const kept = read(file);
  const found = kept.cluster === cluster ? pick(kept.ids) : [];
  if (found.length === 0) return pick(await fetchIds(given));
  if (Date.now() - statSync(file).mtimeMs > freshMs) {
    utimesSync(file, new Date(), new Date());
    const flags = (['kubeconfig', 'context'] as const).flatMap((flag) =>
      given[flag] ? [`--${flag}`, given[flag]] : [],
    );
    // No ID begins so, which makes it ask the cluster.
    const words = [fileURLToPath(new URL('main.js', import.meta.url)), '__complete', 'status', ...flags, '/'];
    (await import('node:child_process')).spawn(process.execPath, words, { detached: true, stdio: 'ignore' }).unref();
  }
  return found;
}

/** For a state folder, whose stack is seldom running. */
export function keepIdsIn(state: string, rows: StatusRow[]): void {
  write(join(state, 'ids.json'), { ids: idsOf(rows) });
}

async function fetchIds(given: Connection): Promise<string[]> {
  const slipway = new (await import('../client.js')).Slipway({ kubeconfig: given.kubeconfig, context: given.context });
  const { withDeadline } = await import('../wait.js');
  const ids = idsOf(await withDeadline({ timeoutMs: patienceMs }, 'the IDs', () => slipway.list()));
  const { file, cluster } = placeOf(given);
  write(file, { cluster, ids });
  return ids;
}

/** An add-on's row has no run of its own. */
function idsOf(rows: StatusRow[]): string[] {
  const hasRun = (id: string): boolean => /^site\/[^/]+\/[^/]+\/(node|tenant|catalog)\//.test(id);
  return rows.flatMap(({ id, parts = [] }) => [id, ...parts.map((part) => part.id).filter(hasRun)]);
}

/** `cluster` changes with whatever may lead to another one, such as `kubectl config use-context`. */
function placeOf({ kubeconfig, context }: Connection): { file: string; cluster: string } {
  const { KUBECONFIG, SLIPWAY_CONTEXT, XDG_CACHE_HOME } = process.env;
  const paths = (kubeconfig || KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter);
  const versions = paths.map((path) => [resolve(path), statSync(path, { throwIfNoEntry: false })?.mtimeMs]);
  return {
    file: join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'slipway', 'ids.json'),
    cluster: JSON.stringify([versions, context ?? SLIPWAY_CONTEXT]),
  };
}

interface Kept {
  cluster?: string;
  ids: string[];
}

function read(file: string): Kept {
  try {
    return JSON.parse(readFileSync(file, 'utf8')) as Kept;
  } catch {
    return { ids: [] };
  }
}

function write(file: string, kept: Kept): void {
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.${process.pid}`, JSON.stringify(kept), { mode: 0o600 });
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // Without the file, completion is only slower.
  }
}
