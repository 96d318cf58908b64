import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { read as inReader } from '../../activities/catalog/reader/index.js';
import { problemOf, tempDir } from '../oci/setup.js';
import { entriesOfText as read, fileOf } from './reading.js';

test('matches keys in any case, fills in what is absent and drops what is unknown', async () => {
  const text = `{"Schema":"olm.bundle","NAME":"b","package":"p","x":1,"properties":[{"Type":"t","value":{"Keep":null}}],"relatedImages":[{"image":"i"}]}
    {"schema":"other"}
    {"schema":"olm.channel","package":"p","name":"c","entries":[{"name":"b","skips":null}]}
    {"schema":"olm.deprecations","package":"p","entries":[{"reference":{"schema":"olm.package"},"message":"m"}]}`;
  const at = (line: number) => ({ package: 'p', origin: { file: 'render', line } });
  expect(await read(text)).toEqual([
    {
      ...at(1),
      schema: 'olm.bundle',
      name: 'b',
      image: '',
      properties: [{ type: 't', value: { Keep: null } }],
      relatedImages: [{ name: '', image: 'i' }],
    },
    { ...at(3), schema: 'olm.channel', name: 'c', entries: [{ name: 'b', skips: [] }], properties: [] },
    { ...at(4), schema: 'olm.deprecations', entries: [{ reference: { schema: 'olm.package' }, message: 'm' }] },
  ]);
});

test.for([
  ['schema: olm.channel\nentries:\n- name: 4.10', '"entries[0].name" must be text'],
  ['schema: olm.bundle\nproperties: {}', '"properties" must be a list'],
  ['name: a', 'no "schema"'],
  ['Just some notes', 'not an object'],
  ['{"schema":"olm.package"}{"schema":', 'never closed'],
  ['', 'no package'],
  [`schema: olm.package\ndescription: ${'x'.repeat(100)}`, 'limit of 100 bytes'],
])('refuses %j', async ([text, message]) => {
  expect((await problemOf(read(text!, { documentBytes: 100 }))).message).toContain(message);
});

test('a reader that runs out of memory is refused by its limit, and the next one works', async () => {
  const source = fileOf(`schema: olm.package\nname: a\nmore: [${'{},'.repeat(900_000)}]`);
  expect(await problemOf(inReader('graph', { source }, { limits: { heapMib: 20 } }))).toMatchObject({
    kind: 'blocked',
    message: expect.stringContaining('more memory than the limit of 20 MiB'),
  });
  expect(await inReader('graph', { source })).toMatchObject([{ name: 'a' }]);
});

/** A reader waits for ever on a pipe that nobody writes to. */
function stuck() {
  const name = join(tempDir(), 'pipe');
  execFileSync('mkfifo', [name]);
  return { source: { kind: 'path', name } } as const;
}

test.for([
  [{ stallSec: 1 }, '1 s for one MiB'],
  [{ readSec: 1 }, 'limit of 1 s'],
] as const)('a reader that does not get on is ended by %j', async ([limits, message]) => {
  expect((await problemOf(inReader('graph', stuck(), { limits }))).message).toContain(message);
});

test('readers stop when they are cancelled, also while they wait their turn, and free their places', async () => {
  const abort = new AbortController();
  const limits = { stallSec: Infinity, readSec: Infinity };
  const reads = [1, 2, 3].map(() => inReader('graph', stuck(), { signal: abort.signal, limits }));
  await setImmediate();
  abort.abort(new Error('enough'));
  await Promise.all(reads.map((each) => expect(each).rejects.toThrow('enough')));
  expect(await inReader('graph', { source: fileOf('schema: olm.package\nname: a') })).toHaveLength(1);
});
