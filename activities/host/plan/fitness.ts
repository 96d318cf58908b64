/** Whether a host can be a node: all that speaks against it, at once. Pure. */
import { architectures, minorOf, type HostCheck, type HostSpec } from '../../../api/node/host.js';
import { blocked, Problem, waiting, type ProblemFacts } from '../../../api/problem.js';
import { sh } from '../../../clients/ssh/shell.js';
import { weWrote } from '../files.js';
import type { ClusterNetwork } from '../network.js';
import { KUBELET_CONF, type HostFacts } from '../record.js';
import { bringsOwnRuntime, CONTAINERD_CONFIG, criSocketOf } from './containerd.js';
import { versionOf } from './downloads.js';

/** What only the host's source can know. */
export interface Surroundings extends Pick<ClusterNetwork, 'endpoint' | 'cgroupDriver'> {
  /** The address of another machine whose Ready Node has this host's name. */
  namesake?: string;
  /** Another machine with this host's machine ID. */
  twin?: string;
}

export interface Examination {
  facts: HostFacts;
  /** What `examinationScript` printed. */
  found: Partial<Record<string, string>>;
  /** The worker's time before and after that, in milliseconds. */
  between: [number, number];
  surroundings: Surroundings;
}

/** In MiB. */
const ROOM = { '/usr/local/bin': 400, '/opt/cni/bin': 150, '/var/lib/containerd': 1024, '/etc/systemd': 1 };
const MOST_SKEW_SEC = 60;
const TOOLS = ['flock', 'tar', 'gzip', 'find', 'findmnt', 'mount', 'systemd-run'];
const KUBELET_PORTS = [10250];
const CONTROL_PLANE_PORTS = [6443, 2379, 2380, 10257, 10259];

/** It only reads, and needs root only to ask containerd. */
export function examinationScript(spec: HostSpec, { endpoint }: Surroundings): string {
  const socket = criSocketOf(spec).replace('unix://', '');
  const dial = sh`
    ! command -v bash >/dev/null ||
      timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' ${endpoint?.host ?? ''} ${endpoint?.port ?? 0} 2>/dev/null || echo apiServer=silent`;
  const script = sh`
    set +e
    echo "now=$(date +%s)"
    index=0
    for path in ${Object.keys(ROOM)}; do
      while [ ! -e "$path" ]; do path=$(dirname "$path"); done
      echo "disk$index=$(stat -f -c '%b %a %S' "$path") $(findmnt -n -o OPTIONS -T "$path" | tail -1)"
      index=$((index + 1))
    done
    echo listening=$(cat /proc/net/tcp /proc/net/tcp6 | sed -nE 's/^ *[0-9]+: [0-9A-F]+:([0-9A-F]+) [^ ]+ 0A .*/\\1/p')
    echo missing=$(for name in ${TOOLS}; do command -v $name >/dev/null || echo $name; done)
    echo "libc=$(getconf GNU_LIBC_VERSION)"
    if [ -z "$ours" ] && [ -S ${socket} ] && command -v containerd >/dev/null; then
      echo "containerd=$(containerd --version)"
      plugins=$(ctr --address ${socket} --connect-timeout 5s plugins ls) &&
        echo "cri=$(echo "$plugins" | grep -cE '^io.containerd.grpc.v1 +cri .* ok *$')"
      config=$(containerd config dump) && echo "systemdCgroup=$(echo "$config" | grep -cE '^ *SystemdCgroup = true')"
    fi`;
  return `{ ours=; ! ${weWrote(CONTAINERD_CONFIG)} || ours=yes\n${script}\n${endpoint && !spec.ignoreChecks.includes('apiServer') ? dial : ''}\n} 2>/dev/null; true`;
}

/** Each message follows the host's address. Those that may pass by themselves are `waiting`. */
export function flawsOf(spec: HostSpec, examination: Examination): ProblemFacts[] {
  const checks: Record<HostCheck, (spec: HostSpec, examination: Examination) => Problem[]> = {
    disk,
    clock,
    ports,
    programs,
    runtime,
    apiServer,
    machineId,
  };
  const chosen = Object.entries(checks).filter(([name]) => !spec.ignoreChecks.some((ignored) => ignored === name));
  const flaws = [system, ...chosen.map(([, check]) => check)].flatMap((check) => check(spec, examination));
  return flaws.map(({ facts }) => facts);
}

/** One problem that names them all, under the reason of the first that lasts. */
export function unfitness(where: string, flaws: ProblemFacts[]): Problem | undefined {
  const first = flaws.find(({ kind }) => kind === 'blocked') ?? flaws[0];
  if (!first) return undefined;
  const all = [first, ...flaws.filter((flaw) => flaw !== first)];
  const message = `${where} ${all.map((flaw) => flaw.message).join('; ')}`;
  return new Problem({ ...first, message, fix: [...new Set(all.map(({ fix }) => fix))].join(' ') });
}

const lasting = (message: string, fix: string, reason = 'HostUnfit'): Problem[] => [blocked(reason, message, { fix })];
const passing = (message: string, fix: string): Problem[] => [waiting('HostUnfit', message, { fix })];
const when = (holds: unknown, flaws: Problem[]): Problem[] => (holds ? flaws : []);

function disksIn(found: Examination['found']): { path: string; lacksMiB: number; isReadOnly: boolean }[] {
  return Object.entries(ROOM).map(([path, needed], index) => {
    const [blocks = 0, free, size, options] = found[`disk${index}`]?.split(' ') ?? [];
    // A file system in memory may have no size.
    const lacksMiB = Number(blocks) > 0 ? Math.ceil(needed - (Number(free) * Number(size)) / 2 ** 20) : 0;
    return { path, lacksMiB, isReadOnly: /^ro\b/.test(options ?? '') };
  });
}

function system(spec: HostSpec, { facts, found, surroundings: { namesake } }: Examination): Problem[] {
  const readOnly = disksIn(found).flatMap(({ path, isReadOnly }) => (isReadOnly ? path : []));
  return [
    when(
      facts.hasKubeletConf,
      lasting(
        `is a node of another cluster: it has a ${KUBELET_CONF} that is not ours`,
        'Correct the address, or remove the host from that cluster and run "kubeadm reset" on it.',
        'HostInUse',
      ),
    ),
    when(!facts.hasSystemd, lasting('does not run systemd', 'Use a Linux system that does.', 'Unsupported')),
    when(
      !architectures.some((arch) => arch === facts.arch),
      lasting(`is ${facts.arch}, which Kubernetes is not built for`, 'Use another machine.', 'Unsupported'),
    ),
    when(
      spec.arch !== undefined && spec.arch !== facts.arch,
      lasting(`is ${facts.arch}, but arch says ${spec.arch}`, 'Correct arch, or leave it out.', 'WrongArchitecture'),
    ),
    when(
      readOnly.length > 0,
      lasting(
        `cannot be written to in ${readOnly.join(' and ')}, which is read-only`,
        'Mount something writable there at boot, such as a folder of /var or an overlay on /usr/local.',
      ),
    ),
    when(
      namesake !== undefined,
      lasting(
        `cannot be named ${spec.name}: the cluster has a Ready Node named ${spec.name} on another machine (${namesake})`,
        'Give this host another name, or remove that Node.',
        'NodeNameTaken',
      ),
    ),
  ].flat();
}

function disk(_spec: HostSpec, { found }: Examination): Problem[] {
  return disksIn(found).flatMap(({ path, lacksMiB, isReadOnly }) =>
    when(lacksMiB > 0 && !isReadOnly, passing(`lacks ${lacksMiB} MiB for ${path}`, 'Free some space.')),
  );
}

function clock(_spec: HostSpec, { found, between: [before, after] }: Examination): Problem[] {
  const [ahead, behind] = [Number(found.now) - after / 1000, before / 1000 - Number(found.now)];
  const skew = Math.round(Math.max(ahead, behind));
  const message = `has a clock that is ${skew} s ${ahead > 0 ? 'ahead of' : 'behind'} the worker's`;
  return when(skew > MOST_SKEW_SEC, passing(message, 'Set the clock that is wrong.'));
}

function ports({ controlPlane }: HostSpec, { facts, found }: Examination): Problem[] {
  const listening = found.listening?.split(' ').map((hex) => Number.parseInt(hex, 16));
  const taken = [...KUBELET_PORTS, ...(controlPlane ? CONTROL_PLANE_PORTS : [])].filter((port) =>
    listening?.includes(port),
  );
  const flaw = passing(`has port ${taken.join(', ')} in use`, 'Stop what listens there.');
  return when(taken.length > 0 && !facts.hasKubeletConf, flaw);
}

function programs(spec: HostSpec, { facts, found }: Examination): Problem[] {
  const installs = bringsOwnRuntime(spec) || found.containerd ? '' : versionOf('containerd', spec, facts.arch);
  const libc = /^glibc 2\.(\d+)/.exec(found.libc ?? '');
  return [
    ...when(found.missing, passing(`lacks the programs ${found.missing?.replaceAll(' ', ', ')}`, 'Install them.')),
    ...when(
      Number.parseInt(installs, 10) >= 2 && Number(libc?.[1]) < 34,
      lasting(
        `has ${libc?.[0]}, which is too old for the builds of containerd ${installs}`,
        "Start the system's own containerd, or name a static build in component.overrides.",
      ),
    ),
  ];
}

/** Of a runtime that the host brings. */
function runtime(spec: HostSpec, { facts, found, surroundings: { cgroupDriver } }: Examination): Problem[] {
  const isContainerd = found.containerd !== undefined && criSocketOf(spec).endsWith('/containerd.sock');
  const driver = found.systemdCgroup && (found.systemdCgroup === '0' ? 'cgroupfs' : 'systemd');
  // From these versions on, the kubelet asks the runtime for its driver. In a user namespace there may be no cgroups.
  const agrees = (minorOf(spec) >= 31 && !/ v?1\.\d/.test(found.containerd ?? '')) || facts.inUserNamespace;
  return [
    when(
      isContainerd && found.cri === '0',
      passing(
        "runs a containerd whose CRI plugin is off, as Docker's package leaves it",
        'Take "cri" out of disabled_plugins in /etc/containerd/config.toml, and restart containerd.',
      ),
    ),
    when(
      isContainerd && !agrees && driver && cgroupDriver && driver !== cgroupDriver,
      passing(
        `runs a containerd with the cgroup driver ${driver}, while the cluster's kubelets use ${cgroupDriver}`,
        `Set SystemdCgroup = ${cgroupDriver === 'systemd'} in /etc/containerd/config.toml, and restart containerd.`,
      ),
    ),
    when(
      (isContainerd || bringsOwnRuntime(spec)) && spec.registries.length > 0,
      lasting(
        'brings its own runtime, which slipway does not give hosts.registries',
        "Put that runtime's own settings in hosts.files.",
      ),
    ),
  ].flat();
}

function apiServer(_spec: HostSpec, { found, surroundings: { endpoint } }: Examination): Problem[] {
  const message = `does not reach the API server at ${endpoint?.host}, port ${endpoint?.port}`;
  return when(found.apiServer, passing(message, 'Check its route, its DNS and the firewalls between.'));
}

function machineId(_spec: HostSpec, { surroundings: { twin } }: Examination): Problem[] {
  const fix = 'On a clone, delete /etc/machine-id and /var/lib/dbus/machine-id, and run systemd-machine-id-setup.';
  return when(twin, passing(`has the machine ID of ${twin}`, fix));
}
