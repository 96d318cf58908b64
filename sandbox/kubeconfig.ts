import { writeFile } from 'node:fs/promises';

export interface Access {
  url: string;
  /** PEM. */
  ca: string;
  token: string;
}

/** Writes a kubeconfig that needs no other file, so that it can also be stored in a Secret. */
export async function writeKubeconfig(file: string, { url, ca, token }: Access): Promise<void> {
  const name = 'slipway-sandbox';
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': Buffer.from(ca).toString('base64') } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  await writeFile(file, `${JSON.stringify(kubeconfig, null, 2)}\n`, { mode: 0o600 });
}
