// Inputs past a limit. Run as a program, it gives one of them to the built package and prints the answer.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';

const MIB = 2 ** 20;
const built = (path) => import(new URL(`../../dist/${path}.js`, import.meta.url).href);
const { signal } = new AbortController();

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const aliases = `a0: &a0 x\n${times(40, (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n')}`;
const packed = (mib) => Buffer.concat(Array(mib).fill(gzipSync(Buffer.alloc(MIB))));
const yaml = async (text) => (await built('clients/yaml')).parseYaml(text, 'f');
const cloudConfig = async (text) =>
  (await built('activities/host/plan/cloud-config')).parseCloudConfig(Buffer.from(text), 'host', 'f');
const withFiles = (count, mib) =>
  `runcmd: [kubeadm join]\nwrite_files:\n- &a {path: a, encoding: gz+b64, content: ${packed(mib).toString('base64')}}\n${'- *a\n'.repeat(count - 1)}`;

/** The address of a server whose answers never end. */
async function endless() {
  const chunk = Buffer.alloc(MIB, ' ');
  const server = createServer((_, reply) => reply.on('drain', () => reply.write(chunk)).write(chunk));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/** By name: what the answer says, and the call. */
export const CASES = {
  'kubelet patches that double': [
    'limit of 1 MiB',
    async () =>
      (await built('activities/tenant/json-patch')).applyPatches(
        { maxPods: 110 },
        times(40, (n) => ({ op: 'copy', from: '', path: `/copy${n}` })),
      ),
  ],
  'aliases that double': ['limit of 1000000 values', () => yaml(aliases)],
  'deep YAML': ['limit of 200 levels', () => yaml('['.repeat(MIB))],
  'ten million JSON values': ['limit of 1000000 values', () => yaml(`{"a":[${'{},'.repeat(1e7)}{}]}`)],
  'a document of 40 MiB': ['limit of 32 MiB', () => yaml(`a: ${'x'.repeat(40 * MIB)}`)],
  'Butane with aliases that double': [
    'limit of 1000000 values',
    async () => (await built('activities/pxe/butane/index')).translateButane(aliases),
  ],
  'a cloud-config with aliases that double': ['limit of 1000000 values', () => cloudConfig(aliases)],
  'a file of 700 MiB in a cloud-config': ['64 MiB', () => cloudConfig(withFiles(1, 700))],
  'forty files of 60 MiB in a cloud-config': ['64 MiB', () => cloudConfig(withFiles(40, 60))],
  'an add-on that unpacks to 4 GiB': [
    'limit of 32 MiB',
    async () => (await built('activities/addons/downloads')).unpack(packed(4096), 'f'),
  ],
  'an add-on that never ends': [
    'limit of 32 MiB',
    async () => {
      const { Downloads } = await built('activities/addons/downloads');
      return new Downloads().file(`http://${await endless()}`, undefined, signal);
    },
  ],
  "a registry's manifest that never ends": [
    '4 MiB',
    async () => {
      const { Downloads } = await built('activities/addons/downloads');
      return new Downloads().chart({ chart: `oci://${await endless()}/a`, version: '1' }, signal);
    },
  ],
  "an API server's answer that never ends": [
    'limit of 64 MiB',
    async () => {
      const { Kube, embeddedContext } = await built('clients/kubernetes/index');
      const kubeconfig = {
        'current-context': 'a',
        contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
        clusters: [{ name: 'a', cluster: { server: `http://${await endless()}` } }],
        users: [{ name: 'a', user: {} }],
      };
      const kube = Kube.of(embeddedContext(Buffer.from(JSON.stringify(kubeconfig)), 'f'));
      return kube.request({ action: 'ask', path: '/version' });
    },
  ],
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const said = await CASES[process.argv[2]][1]().then(
    () => 'accepted',
    (error) => `${error}`,
  );
  process.stdout.write(JSON.stringify({ said, peakMib: process.resourceUsage().maxRSS / 1024 }), () => process.exit());
}
