/**
 * SIMULATED hosts, faked at the SSH session: each answers the scripts of the real host steps by their purpose, and
 * keeps in memory what a host keeps on its disk. Its "kubelet" writes a Node object.
 */
import { text } from 'node:stream/consumers';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ssh } from '../../activities/host/connect.js';
import { nodes } from '../../api/node/objects.js';
import { blocked, waiting } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { nameOfAddress } from '../../clients/ssh/connect.js';
import type { Session } from '../../clients/ssh/session.js';
import { parseYaml } from '../../clients/yaml.js';

export const keyOf = (name: string) => `ssh-ed25519 ${Buffer.from(name).toString('base64')}`;

const blankDisk = () => ({
  claim: '',
  marks: new Map<string, string>(),
  files: new Map<string, string>(),
  /** By key: the exit code, or undefined while it runs. */
  jobs: new Map<string, number | undefined>(),
  ledger: '',
  rebootedFor: '',
  node: '',
});

export function simulatedHost(address: string) {
  return {
    address,
    on: true,
    key: keyOf(address),
    logins: 0,
    joins: 0,
    cleans: 0,
    upgrades: 0,
    reboots: 0,
    /** The names of the hooks whose commands it has run. */
    hooks: [] as string[],
    /** The hook that fails. */
    badHook: '',
    /** A file that somebody has changed. */
    byHand: '',
    machineId: address,
    refusesLogin: false,
    /** Its join fails for good. */
    broken: false,
    /** Its join or upgrade lasts until this is unset. */
    held: false,
    /** It is in such a job. */
    busy: false,
    disk: blankDisk(),
    wipe() {
      this.disk = blankDisk();
    },
  };
}

export type SimulatedHost = ReturnType<typeof simulatedHost>;

/** The mirror's programs hold their own URL. */
const versionIn = (program = '') => /v\d+\.\d+\.\d+/.exec(program)?.[0];

export function fakeSsh(cluster: Kube, hostAt: (address: string) => SimulatedHost): Ssh {
  async function job(host: SimulatedHost, key: string) {
    const { disk } = host;
    if (key.startsWith('clean')) return (host.cleans++, 0);
    const hook = /^hook-(\w+)/.exec(key)?.[1];
    if (hook) return (host.hooks.push(hook), Number(hook === host.badHook));
    for (host.busy = true; host.held;) await sleep(50);
    host.busy = false;
    if (key.startsWith('upgrade')) {
      const kubeletVersion = versionIn(disk.files.get('/usr/local/bin/.slipway-staged/kubelet'));
      await cluster.patch(
        nodes,
        { name: disk.node },
        { status: { nodeInfo: { kubeletVersion } } },
        { subresource: 'status' },
      );
      disk.marks.set('upgrade', `upgraded-${kubeletVersion}`);
      return (host.upgrades++, 0);
    }
    host.joins++;
    disk.ledger += `${key.split('-')[1]} boot join kubeadm ${Number(host.broken)}\n`;
    if (host.broken) return 1;
    const { name, taints } = (parseYaml(disk.files.get(`/var/lib/slipway/jobs/${key}/input/0`)!, 'The join') as any)
      .nodeRegistration;
    const status = {
      conditions: [{ type: 'Ready', status: 'True' }],
      nodeInfo: {
        kubeletVersion: versionIn(disk.files.get('/usr/local/bin/kubelet')),
        machineID: host.address,
        architecture: 'amd64',
      },
    };
    disk.node = name;
    await cluster.create(nodes, { apiVersion: 'v1', kind: 'Node', metadata: { name }, spec: { taints }, status });
    return 0;
  }

  async function answer(host: SimulatedHost, purpose: string, script: string) {
    const { disk } = host;
    const quoted = (pattern: RegExp) => pattern.exec(script)![1]!;
    const key = purpose.split(' ').at(-1)!;
    if (purpose === 'inspect the system') {
      const marks = [...disk.marks.values()].join(' ');
      return `claim=${disk.claim}\nmarks=${marks}\narch=x86_64\nmachineId=${host.machineId}\nsystemd=yes\n${disk.node && 'kubeletConf=yes'}`;
    }
    if (purpose === 'list the jobs')
      return [...disk.jobs.keys()]
        .flatMap((each) => (each.startsWith(quoted(/jobs\/(\w+)'/)) ? `/${each}/started` : []))
        .join('\n');
    if (purpose.startsWith('look at job')) {
      if (disk.jobs.has(key) && disk.jobs.get(key) === undefined) await sleep(50);
      return disk.jobs.has(key) ? String(disk.jobs.get(key) ?? 'running') : 'new';
    }
    if (purpose.startsWith('start job') && !disk.jobs.has(key)) {
      disk.jobs.set(key, undefined);
      void job(host, key).then((code) => disk.jobs.set(key, code));
    }
    if (purpose === 'reboot') {
      if (disk.rebootedFor === quoted(/-qsxF '([^']+)'/)) return 'rebooted';
      disk.rebootedFor = quoted(/-qsxF '([^']+)'/);
      host.reboots++;
    }
    if (purpose === 'claim the host') disk.claim ||= quoted(/echo '([^']+)' >claim/);
    if (purpose === 'record the progress' || purpose === 'tidy up')
      for (const [, mark, name] of script.matchAll(/echo '([^']+)' >\S*done\/'?(\w+)/g)) disk.marks.set(name!, mark!);
    if (purpose === 'release the host') host.wipe();
    const answers: Record<string, string> = {
      'read the ledger': disk.ledger.trim(),
      'compare the files': host.byHand && `file ${host.byHand} 644:ours 644:theirs`,
      'note the boot': 'boot',
      'run the new programs': disk.files.get('/usr/local/bin/.slipway-staged/kubelet') ?? '',
    };
    return answers[purpose] ?? '';
  }

  function reach(login: { host: string; port: number }) {
    const host = hostAt(login.host);
    if (!host.on) throw waiting('HostUnreachable', `${nameOfAddress(login)} does not answer on SSH`);
    return host;
  }

  return {
    scan: async (address) => reach(address).key,
    async withSession(login, signal, work) {
      const [host, where] = [reach(login), nameOfAddress(login)];
      if (!login.hostKeys.includes(host.key)) throw blocked('HostKeyChanged', `${where} shows another key`);
      if (host.refusesLogin) throw blocked('LoginRefused', `${where} refused the password of user ${login.user}`);
      host.logins++;
      const session: Session = {
        where,
        within: () => session,
        forward: () => Promise.reject(new Error('A simulated host serves no port')),
        run: async (purpose, script) => (signal.throwIfAborted(), answer(host, purpose, script)),
        async attempt(script, stdin) {
          const path = /mv -fT "\$partial" '([^']+)'/.exec(script)?.[1];
          if (path) host.disk.files.set(path, stdin instanceof Readable ? await text(stdin) : String(stdin));
          // It never has a file already.
          return { code: Number(script.includes('$(digest <')), stdout: Buffer.alloc(0), stderr: '' };
        },
      };
      return work(session);
    },
  };
}
