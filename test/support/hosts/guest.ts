import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmod, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { awaitSsh, type Credentials, makeCredentials, makeHostKeys, personalise } from './accounts.js';
import type { TestNetwork } from './network.js';
import { cachedRoot, run, scriptPath } from './root.js';

/** The machine's id of the guest's root user. */
const OWNER = 100_000;
const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

export type Guest = Awaited<ReturnType<typeof startGuest>>;

/** A blank, disposable Debian host: systemd and sshd in a user namespace, which reaches nothing but its network. */
export async function startGuest(network: TestNetwork, shared?: Credentials) {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-guest-'));
  await chmod(folder, 0o711);
  const root = join(folder, 'root');
  const credentials = shared ?? (await makeCredentials(folder));
  const { link, ...plug } = await network.publish();
  let launcher: ChildProcess | undefined;
  let init = '';

  const guest = {
    ...plug,
    credentials,
    /** The guest's disk, as this machine sees it. */
    root,
    /** Public keys, as `type base64`. */
    hostKeys: [] as string[],
    /** How often it has rebooted by itself. */
    reboots: 0,

    /** Runs a script as the guest's root without going through SSH, and returns what it printed. */
    async sh(script: string, ...args: string[]) {
      const enter = ['--target', init, '--all', '--root', '--wd', 'env', '-i', `PATH=${PATH}`];
      const { stdout } = await run('nsenter', [...enter, 'sh', '-ec', script, 'sh', ...args], { maxBuffer: 1 << 26 });
      return stdout.trim();
    },

    async powerOn() {
      const script = ['bash', scriptPath('guest.sh'), root, link, plug.internalAddress];
      // Detached, so that Ctrl-C leaves the launcher alive to clean up when its input closes.
      const child = spawn('nsenter', network.inside(...script), { stdio: ['pipe', 'pipe', 'inherit'], detached: true });
      launcher = child;
      child.once('exit', (code) => {
        if (code !== 3) return;
        guest.reboots++;
        guest.powerOn().catch(() => undefined);
      });
      child.stdout.once('data', (line) => (init = String(line).trim()));
      await awaitSsh(plug.address, plug.port, () => child.exitCode === null);
      // Until the boot is over, only root may log in.
      await guest.sh('until [ -S /run/dbus/system_bus_socket ] && [ ! -e /run/nologin ]; do sleep 0.1; done');
    },

    /** Kills every process at once. The disk stays. */
    async powerOff() {
      if (launcher?.exitCode !== null) return;
      const exited = once(launcher, 'exit');
      launcher.stdin?.end();
      await exited;
    },

    /** Boots from a blank disk with new host keys, as a machine that runs from memory does after a power cut. */
    async reinstall() {
      await guest.powerOff();
      await rm(root, { recursive: true, force: true });
      await run('cp', ['-a', '--reflink=auto', await cachedRoot('guest'), root]);
      guest.hostKeys = await personalise(root, credentials, OWNER);
      await guest.powerOn();
    },

    async changeHostKeys() {
      guest.hostKeys = await makeHostKeys(root, OWNER);
      await guest.sh('systemctl restart ssh');
    },

    /** The guest's lines of a `known_hosts` file. */
    knownHosts: () => guest.hostKeys.map((key) => `[${plug.address}]:${plug.port} ${key}\n`).join(''),

    async stop() {
      await guest.powerOff();
      await rm(folder, { recursive: true, force: true });
    },
  };
  await guest.reinstall();
  return guest;
}
