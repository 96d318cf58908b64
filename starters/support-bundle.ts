import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { listMachines } from '../activities/site/machine/record.js';
import { refOfSite } from '../activities/site/object.js';
import { explain } from '../api/problem.js';
import { sites, type Site } from '../api/site/index.js';
import { forEachAtOnce } from '../clients/concurrency.js';
import { toYaml } from '../clients/yaml.js';
import type { Slipway } from './client.js';
import { logsOfMachine, maskFor, stepsOf, type Log } from './logs.js';
import { maskedCopy, maskerOf } from './mask.js';
import { writePrivately } from './private-file.js';

export interface SupportBundle {
  file: string;
  /** The names of the files in it. */
  entries: string[];
  /** What could not be read, and why. It is in the bundle too. */
  missing: string[];
}

const tail = 2000;

export function supportBundle(slipway: Slipway, id: string, file: string): Promise<SupportBundle> {
  return writePrivately(file, async (write) => {
    const [status, object] = [await slipway.status(id), await slipway.object(id)];
    const site = object?.kind === sites.kind ? (object as Site) : undefined;
    const mask = site ? await maskFor(slipway, site) : maskerOf();
    const files = new Map<string, string>();
    const missing: string[] = [];
    const addYaml = (name: string, value: unknown): unknown => files.set(name, toYaml(maskedCopy(value, mask)));
    const addLogs = (folder: string, logs: Log[]): void => {
      for (const { source, text, problem } of logs) {
        if (problem) missing.push(`${folder}${source}: ${mask(explain(problem))}`);
        else files.set(`${folder}${source.replace(' ', '-')}.log`, `${text}\n`);
      }
    };

    addYaml('versions.yaml', await slipway.versions());
    addYaml('status.yaml', status);
    if (object) addYaml('object.yaml', object);
    addLogs('', [await stepsOf(slipway, id, tail, mask)]);
    if (site) {
      await forEachAtOnce(await listMachines(await slipway.kube(), refOfSite(site)), 8, async (machine) => {
        const folder = `machines/${machine.spec.machine.name}/`;
        addYaml(`${folder}object.yaml`, machine);
        addLogs(folder, await logsOfMachine(slipway, site, machine, tail, mask));
      });
    }
    if (missing.length > 0) files.set('missing.txt', `${missing.toSorted().join('\n')}\n`);

    const archive = pack();
    const entries = [...files.keys()].toSorted();
    for (const name of entries) archive.entry({ name: `slipway-support/${name}`, mode: 0o600 }, files.get(name) ?? '');
    archive.finalize();
    await write(gzipSync(await buffer(archive)));
    return { file, entries, missing };
  });
}
