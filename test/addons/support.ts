/** Charts, a web server for them, and manifests. */
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { pack } from 'tar-stream';
import { applyAddons, Downloads } from '../../activities/addons/index.js';
import type { Addon } from '../../api/site/addons.js';
import { hashOfText } from '../../clients/hash.js';
import { Kube, loadContext } from '../../clients/kubernetes/index.js';
import { toYaml } from '../../clients/yaml.js';
import { findProgram, startCluster } from '../../sandbox/index.js';
import { startApiProxy } from '../support/api-proxy.js';

export const yamlOf = (...objects: object[]) => objects.map(toYaml).join('---\n');

export const object = (apiVersion: string, kind: string, metadata: string | object, rest = {}) => ({
  apiVersion,
  kind,
  metadata: (typeof metadata === 'string' ? { name: metadata } : metadata) as any,
  ...rest,
});

export const configMap = (metadata: string | object, data = {}) => object('v1', 'ConfigMap', metadata, { data });

export const crd = (group: string, scope = 'Namespaced') =>
  object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `widgets.${group}`, {
    spec: {
      group,
      scope,
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  });

export const claim = (metadata: string | object) =>
  object('v1', 'PersistentVolumeClaim', metadata, {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  });

export function chartArchive(name: string, version: string, files: Record<string, string>) {
  const tar = pack();
  for (const [path, text] of Object.entries({ 'Chart.yaml': toYaml({ apiVersion: 'v2', name, version }), ...files }))
    tar.entry({ name: `${name}/${path}` }, text);
  tar.finalize();
  return buffer(tar as any).then((bytes) => gzipSync(bytes));
}

/** It shows its values in the ConfigMap of the release's name, and puts `password` into a Secret. */
export const webChart = {
  'values.yaml': 'greeting: hello\npassword: none\nport: 80',
  'templates/all.yaml': `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {greeting: {{ .Values.greeting | quote }}, version: {{ .Chart.Version | quote }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: {{ .Values.password | quote }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec: {ports: [{port: {{ .Values.port }}}]}
{{- if .Values.refuse }}{{ fail (printf "not %s" (upper .Values.password)) }}{{ end }}
{{- range .Values.more }}
---
{{ toYaml . }}
{{- end }}`.replaceAll('}}}', '}} }'),
};

export async function startWeb() {
  const served = new Map<string, Buffer | string | ((reply: ServerResponse) => void)>();
  const requests: string[] = [];
  const entries: Record<string, object[]> = {};
  const server = createServer(({ url = '' }, reply) => {
    requests.push(url);
    const found = served.get(url);
    if (typeof found === 'function') found(reply);
    else reply.writeHead(found === undefined ? 404 : 200).end(found);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    served,
    requests,
    /** Serves a file, and gives the entry that names it. */
    file(name: string, content: Buffer | string) {
      served.set(`/${name}`, content);
      return { url: `${url}/${name}`, sha256: hashOfText(content, 64) };
    },
    /** Adds a chart to the repository, and gives the `helm` that names it. */
    async chart(chart: string, version: string, files: Record<string, string>) {
      const archive = await chartArchive(chart, version, files);
      served.set(`/charts/${chart}-${version}.tgz`, archive);
      (entries[chart] ??= []).push({ version, urls: [`${chart}-${version}.tgz`], digest: hashOfText(archive, 64) });
      served.set('/charts/index.yaml', toYaml({ apiVersion: 'v1', entries }));
      return { repo: `${url}/charts`, chart, version };
    },
    stop() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** Runs a program as an administrator of the cluster, with none of the user's settings. */
export async function asAdmin(kubeconfig: string, home: string, name: 'helm' | 'kubectl', args: string[]) {
  const env = { HOME: home, KUBECONFIG: kubeconfig };
  return (await promisify(execFile)(await findProgram(name), args, { env })).stdout;
}

/** One API server, which is both where Sites are and their cluster. slipway reaches it through a proxy that logs. */
export async function startWorld() {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  const [cluster, web, helm] = await Promise.all([startCluster({ dir }), startWeb(), findProgram('helm')]);
  process.env.PATH = `${join(helm, '..')}:${process.env.PATH}`;
  const proxy = await startApiProxy(cluster);
  const context = await loadContext({ KUBECONFIG: proxy.kubeconfig });
  const [kube, proxied] = [await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig }), Kube.of(context)];
  const downloads = new Downloads();
  return {
    dir,
    cluster,
    web,
    proxy,
    kube,
    run: (name: 'helm' | 'kubectl', ...args: string[]) => asAdmin(cluster.kubeconfig, dir, name, args),
    /** One pass of the Site of that name. */
    pass(name: string, addons: Addon[], options = {}) {
      proxy.clear();
      const site = { ref: { namespace: 'default', name }, management: kube, cluster: proxied, context, downloads };
      return applyAddons({ ...site, attempt: '1', signal: new AbortController().signal, ...options }, addons);
    },
    /** An object by its path, or undefined. */
    get: (path: string) => kube.request<any>({ action: 'get', path }).catch(() => undefined),
    /** A merge patch in the name of `manager`. */
    edit: (path: string, patch: object, fieldManager = 'kubectl-edit') =>
      kube.request<any>({
        action: 'edit',
        method: 'PATCH',
        path,
        query: { fieldManager },
        contentType: 'application/merge-patch+json',
        body: JSON.stringify(patch),
      }),
    remove: (path: string) =>
      kube.request({ action: 'delete', method: 'DELETE', path, query: { propagationPolicy: 'Background' } }),
    async stop() {
      web.stop();
      await Promise.all([kube.close(), proxied.close(), proxy.stop()]);
      await cluster.stop();
      rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

export type World = Awaited<ReturnType<typeof startWorld>>;
