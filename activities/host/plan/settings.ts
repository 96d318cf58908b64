/** The files that follow from a host's settings, and what it takes to bring a host's own to them. Pure. */
import type { HostSpec } from '../../../api/node/host.js';
import { hashOfText } from '../../../clients/hash.js';
import type { ClusterNetwork } from '../network.js';
import {
  bringsOwnRuntime,
  CONTAINERD_CONFIG,
  containerdConfig,
  usesHostsFiles,
  type Containerd,
} from './containerd.js';
import { firewallFiles } from './firewall.js';
import { KUBELET_UNIT_PATH, kubeletFlags, kubeletFlagsDropIn } from './kubelet.js';
import { PROXY_DROP_IN, PROXY_FILE, proxyEnvironment } from './proxy.js';
import { REGISTRY_FOLDER, registryFiles, routesOf, type RegistrySecret } from './registries.js';

export const SELINUX_CONFIG = '/etc/selinux/config';

export interface SettingsFile {
  path: string;
  content: Buffer | string;
  mode: string;
}

/** What a spec refers to, once it has been read. It holds secrets. */
export interface Supplies {
  files: SettingsFile[];
  /** By name: those of the registries and of the proxy. */
  secrets: Map<string, RegistrySecret>;
  /** Read only for a proxy or a firewall. */
  network?: ClusterNetwork;
}

/** What the files depend on that only the host knows. */
export interface Installed {
  /** Undefined unless slipway has installed it. */
  containerd?: Containerd;
  selinuxConfig?: string;
  hasFirewalld: boolean;
}

export function hasSettings(spec: HostSpec): boolean {
  const { files, registries, proxy, selinux, firewalld } = spec;
  return files.length + registries.length + kubeletFlags(spec).length > 0 || Boolean(proxy ?? selinux ?? firewalld);
}

/** One of `files` wins over one of ours at its path. */
export function settingsFor(spec: HostSpec, { files, secrets, network }: Supplies, host: Installed): SettingsFile[] {
  const all = new Map<string, SettingsFile>();
  const add = (path: string, content: Buffer | string, mode = '0644'): unknown =>
    all.set(path, { path, content, mode });

  if (kubeletFlags(spec).length > 0) add(`${KUBELET_UNIT_PATH}.d/slipway.conf`, kubeletFlagsDropIn(spec));
  if (spec.proxy && network) {
    add(PROXY_FILE, proxyEnvironment(spec, network, secrets.get(spec.proxy.secret ?? '')?.login), '0600');
    for (const unit of ['kubelet', ...(bringsOwnRuntime(spec) ? [] : ['containerd'])])
      add(`/etc/systemd/system/${unit}.service.d/proxy-slipway.conf`, PROXY_DROP_IN);
  }
  if (spec.selinux && host.selinuxConfig !== undefined)
    add(SELINUX_CONFIG, host.selinuxConfig.replace(/^(\s*SELINUX=)["']?enforcing["']?/im, '$1permissive'));
  if (spec.firewalld && host.hasFirewalld && network)
    for (const [path, content] of firewallFiles(spec, network)) add(path, content);
  if (host.containerd) {
    if (usesHostsFiles(spec, host.containerd.major))
      for (const [path, content] of registryFiles(routesOf(spec, secrets))) add(path, content);
    // It can hold a registry's password.
    add(CONTAINERD_CONFIG, containerdConfig(spec, host.containerd, secrets), '0600');
  }
  for (const { path, content, mode } of files) add(path, content, mode);
  return [...all.values()];
}

export type Service = 'containerd' | 'kubelet';

/** The services that read a file only when they start. */
export function readersOf(path: string): Service[] {
  if (path === PROXY_FILE) return ['containerd', 'kubelet'];
  if (path.startsWith(`${REGISTRY_FOLDER}/`)) return [];
  if (/^\/etc\/(containerd\/|systemd\/system\/containerd\.service)/.test(path)) return ['containerd'];
  return /^\/etc\/(default\/kubelet$|systemd\/system\/kubelet\.service)/.test(path) ? ['kubelet'] : [];
}

/** Each is `MODE:SHA256`, or undefined for no file. */
export interface FileState {
  written?: string;
  present?: string;
}

export function stateOf({ content, mode }: SettingsFile): string {
  return `${Number.parseInt(mode, 8).toString(8)}:${hashOfText(content, 64)}`;
}

export interface FileChanges {
  write: SettingsFile[];
  /** No longer wanted. */
  takeBack: string[];
  /** Changed by hand, and left alone by the above. */
  kept: string[];
  /** Changed by hand, and among the above. */
  lost: string[];
  /** Those of `write` that the host has already. */
  same: string[];
}

/** Three ways: a file is written only if what is wanted differs from what we last wrote. `managed` were wanted before. */
export function fileChanges(wanted: SettingsFile[], managed: string[], states: Map<string, FileState>): FileChanges {
  const write = wanted.filter((file) => states.get(file.path)?.written !== stateOf(file));
  const takeBack = managed.filter((path) => path !== CONTAINERD_CONFIG && !wanted.some((file) => file.path === path));
  const same = write.filter((file) => states.get(file.path)?.present === stateOf(file)).map(({ path }) => path);
  const touched = new Set([...write.map(({ path }) => path), ...takeBack]);
  const byHand = [...states].filter(([, { written, present }]) => written !== undefined && present !== written);
  return {
    write,
    takeBack,
    kept: byHand.flatMap(([path]) => (touched.has(path) ? [] : path)),
    lost: byHand.flatMap(([path, { present }]) => (touched.has(path) && present && !same.includes(path) ? path : [])),
    same,
  };
}
