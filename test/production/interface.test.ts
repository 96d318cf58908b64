import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import * as activities from '../../activities/index.js';
import { workflowSpecs } from '../../api/index.js';
import { searchAttributeNames } from '../../api/runs.js';
import { parseDocuments } from '../../clients/yaml.js';
import { crdsText } from '../../starters/crds.js';
import * as library from '../../starters/index.js';
import * as workflows from '../../workflows/index.js';
import { CLI, eventually, startStack } from '../support/stack.js';

const FILE = 'test/production/interface.txt';

/** Each is asked in a way that only a route that exists can tell from a wrong path. */
const BOOT_ROUTES = ['/ipxe/', '/ipxe/UUID', '/ignition/UUID', '/image', '/httpboot'];
const HEALTH_ROUTES = ['/healthz', '/readyz', '/readyz/boot', '/metrics'];

/** A line for each field and each value that a JSON schema allows. */
function fieldsOf(schema: any, path: string): string[] {
  return [
    ...(schema.type ? [`${path}: ${schema.type}`] : []),
    ...(schema.enum ?? []).map((value: unknown) => `${path} = ${String(value)}`),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, inner]) => fieldsOf(inner, `${path}.${name}`)),
    ...(schema.items ? fieldsOf(schema.items, `${path}[]`) : []),
    ...(schema.anyOf ?? []).flatMap((inner: unknown) => fieldsOf(inner, path)),
  ];
}

function commandsUnder(words: string[]): string[] {
  const help = execFileSync(process.execPath, [CLI, ...words, '--help'], { encoding: 'utf8' }).split('\nExample')[0]!;
  const [options = '', commands = ''] = help.split('\nCommands:');
  const command = ['command slipway', ...words].join(' ');
  return [
    command,
    ...[...options.matchAll(/^ {2}(?:-\w, )?(--[\w-]+)/gm)].map(([, flag]) => `${command} ${flag}`),
    ...[...commands.matchAll(/^ {2}([a-z-]+)/gm)].flatMap(([, name]) =>
      name === 'help' ? [] : commandsUnder([...words, name!]),
    ),
  ];
}

function typesOf(file: string): string[] {
  const text = readFileSync(file, 'utf8');
  const named = [...text.matchAll(/export (?:type )?{([^}]*)}/g)].flatMap(([, list]) =>
    list!.split(',').map((name) => name.replace('type ', '').trim()),
  );
  const own = [...text.matchAll(/^export (?:type|interface) (\w+)/gm)].map(([, name]) => name!);
  const starred = [...text.matchAll(/export type \* from '(.*)\.js'/g)].flatMap(([, path]) =>
    typesOf(new URL(`${path}.d.ts`, `file://${file}`).pathname),
  );
  return [...named, ...own, ...starred].filter(Boolean);
}

async function routes() {
  const stack = await startStack({ crds: ['pxe'] });
  try {
    const worker = await stack.startWorker('pxe', { args: ['--service-url', 'http://192.0.2.1', '--http-boot'] });
    await eventually(async () => expect((await fetch(`${worker.healthUrl}/readyz`)).status).toBe(200));
    const found = [];
    for (const [base, paths] of [
      [worker.bootUrl, BOOT_ROUTES],
      [worker.healthUrl, HEALTH_ROUTES],
    ] as const) {
      const answer = async (path: string) =>
        (await fetch(base + path.replace('UUID', '00000000-0000-0000-0000-000000000001'))).text();
      for (const path of paths)
        if ((await answer(path)) !== (await answer('/no-such-route'))) found.push(`route ${path}`);
    }
    return found;
  } finally {
    await stack.stop();
  }
}

async function publicInterface() {
  const nothing: any = new Proxy({}, { get: () => nothing });
  const factories = Object.entries<any>(activities).filter(([name]) => /^create.*Activities$/.test(name));
  const crds = parseDocuments(crdsText(), 'CRDs').map(({ value }: any) => value.spec);
  const entries = { slipway: 'starters', 'slipway/workflows': 'workflows', 'slipway/activities': 'activities' };
  return new Set([
    ...Object.entries(entries).flatMap(([name, folder]) =>
      typesOf(`${process.cwd()}/dist/${folder}/index.d.ts`).map((each) => `export ${name} ${each}`),
    ),
    ...Object.getOwnPropertyNames(library.Slipway.prototype).map((name) => `method Slipway.${name}`),
    ...Object.values<any>(workflows).map((each) => `${each.type ?? 'workflow'} ${each.name}`),
    ...Object.values<any>(workflowSpecs).flatMap(({ type, input }) =>
      fieldsOf(z.toJSONSchema(input, { io: 'input', unrepresentable: 'any' }), `input ${type}`),
    ),
    ...factories.flatMap(([, create]) => Object.keys(create(nothing)).map((name) => `step ${name}`)),
    ...Object.values(searchAttributeNames).map((name) => `search attribute ${name}`),
    ...commandsUnder([]),
    ...crds.flatMap(({ names, versions }) =>
      versions.flatMap(({ name, schema }: any) => fieldsOf(schema.openAPIV3Schema, `crd ${names.kind}/${name}`)),
    ),
    ...(await routes()),
  ]);
}

test('nothing has left the public interface, and all that is in it is on record', async () => {
  const present = await publicInterface();
  const recorded = new Set(readFileSync(FILE, 'utf8').split('\n').filter(Boolean));
  if (process.env.SLIPWAY_RECORD) {
    for (const line of present) recorded.add(line);
    writeFileSync(FILE, `${[...recorded].sort().join('\n')}\n`);
  }

  expect(
    [...recorded].filter((line) => !present.has(line)),
    'removed',
  ).toEqual([]);
  expect(
    [...present].filter((line) => !recorded.has(line)),
    'new: add them with SLIPWAY_RECORD=1',
  ).toEqual([]);
});
