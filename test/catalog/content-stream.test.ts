import { expect, test } from 'vitest';
import { readCatalogStream } from '../../activities/catalog/content/index.js';
import { collect, problemOf } from '../oci/setup.js';

const read = (text: string, limits = {}) => collect(readCatalogStream([Buffer.from(text)], 'render', { limits }));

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

test('reads no further ahead than one document, and lets other work run in between', async () => {
  let pulled = 0;
  function* endless() {
    for (; ; pulled++) yield Buffer.from('---\nschema: olm.package\n');
  }
  const entries = readCatalogStream(endless(), 'render');
  await entries.next();
  let ran = false;
  setImmediate(() => (ran = true));
  await entries.next();
  expect({ pulled, ran }).toEqual({ pulled: 2, ran: true });
});
