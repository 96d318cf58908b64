export { Kube, pathOf, type ListOptions, type WriteOptions } from './client.js';
export { hasStatus, KubeError } from './errors.js';
export { exec } from './exec.js';
export { embeddedContext, loadContext, type KubeContext } from './kubeconfig.js';
export { applyManifests, parseManifests, type Applied, type LocatedManifest } from './manifests.js';
export { readSecretValue, secretValue } from './secrets.js';
export { Store, Stores, type StoreHealth } from './store.js';
