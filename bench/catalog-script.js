// The least that serving a catalog takes: fetch its layer, unpack it, parse it and write it as JSON.
import { createWriteStream } from 'node:fs';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import yaml from 'js-yaml';
import { extract } from 'tar-stream';

const [repository, tag, file] = process.argv.slice(2);
const headers = { accept: 'application/vnd.oci.image.manifest.v1+json' };
const fetched = (path) => new Promise((resolve) => get(`${repository}/${path}`, { headers }, resolve));

const { layers } = JSON.parse(await text(await fetched(`manifests/${tag}`)));
const archive = (await fetched(`blobs/${layers[0].digest}`)).pipe(createGunzip()).pipe(extract());
const output = createWriteStream(file);
for await (const entry of archive) {
  for (const document of yaml.loadAll(await text(entry), null, { schema: yaml.CORE_SCHEMA, json: true }))
    if (document) output.write(`${JSON.stringify(document)}\n`);
}
output.end();
