/** The host steps themselves, on systems as they come. No worker is needed for that. */
import { copyFile, mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { sshOf } from '../../activities/host/connect.js';
import { parseHostSpec } from '../../activities/host/description.js';
import { runCommands } from '../../activities/host/hooks.js';
import { installPackages } from '../../activities/host/install.js';
import { changedByHand } from '../../activities/host/inventory.js';
import { prepareOs } from '../../activities/host/os.js';
import { defaultPackages, LASTING_FAILURE, packagesScript } from '../../activities/host/plan/packages.js';
import type { Installation } from '../../activities/host/programs.js';
import { claimHost } from '../../activities/host/provision.js';
import { readFacts } from '../../activities/host/record.js';
import { tryKubeletFlags } from '../../activities/host/settings.js';
import { carryOut, stage } from '../../activities/host/upgrade.js';
import { withSession } from '../../clients/ssh/session.js';
import { findProgram } from '../../sandbox/index.js';
import { snapshot } from '../node/fixtures.js';
import { startGuest, type Guest } from '../support/hosts/guest.js';
import { GATEWAY_ADDRESS, startNetwork, type TestNetwork } from '../support/hosts/network.js';
import { run, whichProgram, whyNoHosts } from '../support/hosts/root.js';

const skip = whyNoHosts();
const { signal } = new AbortController();

describe.skipIf(skip)(`a Debian host${skip ? ` (skipped: ${skip})` : ''}`, () => {
  let network: TestNetwork;
  let guest: Guest;
  const specWith = (more: object = {}) =>
    parseHostSpec(
      { name: 'one', address: guest.internalAddress, kubernetesVersion: 'v1.34.3', clusterName: 'c', ...more },
      'The host',
    );
  const login = (user = 'root') => {
    const { address: host, port, hostKeys, credentials } = guest;
    return { host, port, user, hostKeys, privateKey: credentials.privateKey };
  };
  const claim = (user?: string, surroundings = {}) => {
    const source = {
      describe: async () => ({ owner: { id: 'id', name: 'the test' }, login: login(user), spec: specWith() }),
      surroundings: async () => ({ cgroupDriver: 'systemd', ...surroundings }),
      record: async () => undefined,
    };
    return claimHost({ source, ssh: sshOf({}), signal } as any);
  };
  const on = <T>(more: any, work: (installation: Installation) => Promise<T>) =>
    withSession(login(), signal, async (session) => {
      const files = (more.files ?? []).map((file: object) => ({ mode: '0644', ...file }));
      const supplies = async () => ({ files, secrets: new Map() });
      const deliver = () => Promise.reject(new Error('Nothing is downloaded here'));
      return work({ session, spec: specWith(more), facts: await readFacts(session), supplies, deliver });
    });

  beforeAll(async () => {
    network = await startNetwork();
    guest = await startGuest(network);
  }, 900_000);
  afterAll(async () => {
    await guest?.stop();
    await network?.stop();
  });

  test("Docker's containerd, a read-only /usr, a full disk, a port and a silent API server are named at once", async () => {
    for (const name of ['containerd', 'ctr']) await copyFile(whichProgram(name)!, join(guest.root, 'usr/bin', name));
    await guest.sh(`
      mkdir -p /etc/containerd /opt/cni; echo 'disabled_plugins = ["cri"]' >/etc/containerd/config.toml
      systemd-run -q --unit containerd -p Type=notify containerd
      systemd-run -q --unit listener socat TCP-LISTEN:10250,fork /dev/null
      useradd -m plain; cp -r /root/.ssh /home/plain; chown -R plain /home/plain
      mount -t tmpfs -o size=50m tmpfs /opt/cni
      mount --bind /usr /usr; mount -o remount,bind,ro /usr`);
    const before = await snapshot(guest, '/etc /usr/local /opt /var/lib/dpkg');

    const { facts } = await claim('root', { endpoint: { host: GATEWAY_ADDRESS, port: 6443 } }).catch((error) => error);
    expect(facts).toMatchObject({
      kind: 'blocked',
      reason: 'HostUnfit',
      fix: expect.stringContaining('disabled_plugins'),
    });
    expect(facts.message.replace(/^\S+ /, '').split('; ')).toEqual([
      'cannot be written to in /usr/local/bin, which is read-only',
      'lacks 100 MiB for /opt/cni/bin',
      'has port 10250 in use',
      "runs a containerd whose CRI plugin is off, as Docker's package leaves it",
      `does not reach the API server at ${GATEWAY_ADDRESS}, port 6443`,
    ]);
    await expect(claim('plain')).rejects.toThrow(
      /does not let the user become root: sudo fails.*read-only.*port 10250/,
    );
    expect(await snapshot(guest, '/etc /usr/local /opt /var/lib/dpkg')).toBe(before);
    expect(await guest.sh('ls /var/lib')).not.toContain('slipway');

    await guest.sh(`
      umount -l /usr /opt/cni; systemctl stop containerd listener
      printf 'version = 2\\n[plugins."io.containerd.grpc.v1.cri"]\\ndisable_cgroup = true\\n' >/etc/containerd/config.toml
      systemd-run -q --unit containerd -p Type=notify containerd`);
    expect(await claim('root', { endpoint: { host: guest.internalAddress, port: 22 } })).toMatchObject({
      joinAttempt: 1,
    });
  });

  test('it keeps systemd-timesyncd, and gets the rest of the default packages', async () => {
    await guest.sh(`
      mkdir -p /srv/apt; cd /srv/apt
      for name in systemd-timesyncd chrony ipset ebtables ipvsadm; do
        mkdir -p $name/DEBIAN $name/lib/systemd/system; : >$name/lib/systemd/system/$name.service
        printf 'Package: %s\\nVersion: 999\\nArchitecture: all\\nMaintainer: none\\nDescription: a stand-in\\n' $name >$name/DEBIAN/control
        case $name in *time* | chrony) printf 'Provides: time-daemon\\nConflicts: time-daemon\\n' >>$name/DEBIAN/control ;; esac
        dpkg-deb --build $name $name.deb >/dev/null
        { cat $name/DEBIAN/control; echo Filename: ./$name.deb; echo Size: $(wc -c <$name.deb); echo SHA256: $(sha256sum $name.deb | cut -c1-64); echo; } >>Packages
      done
      echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list
      dpkg -i systemd-timesyncd.deb`);
    await on({ repository: { iso: 'none', update: true } }, installPackages);

    expect(await guest.sh('dpkg-query -W | grep 999 | cut -f1')).toBe('ebtables\nipset\nipvsadm\nsystemd-timesyncd');
    await expect(on({ repository: { iso: 'none', packages: ['chrony'] } }, installPackages)).rejects.toMatchObject({
      facts: { kind: 'blocked', reason: 'PackagesFailed' },
    });
  });

  test('a file that was changed by hand stays, stops an upgrade that would undo it, and gives way when told', async () => {
    const files = (text: string) => [
      { path: '/etc/one', content: text },
      { path: "/etc/it's$(x)", content: 'same' },
    ];
    const upgrade = (more: object, overwrite = false) =>
      on(more, (installation) => carryOut(installation, { kubernetes: false, settings: true, overwrite }));
    const contents = () => guest.sh('cat /etc/one /etc/it* 2>/dev/null || true');
    await guest.sh('printf own >/etc/one');
    await upgrade({ files: files('1') });
    await guest.sh('printf mine | tee /etc/it*');
    await upgrade({ files: files('2') });
    expect([await contents(), await on({}, ({ session }) => changedByHand(session))]).toEqual([
      '2mine',
      ["/etc/it's$(x)"],
    ]);

    await expect(upgrade({})).rejects.toThrow(/would undo a change by hand.*--overwrite/);
    await upgrade({ files: files('2') }, true);
    expect(await contents()).toBe('2same');
    await expect(upgrade({ files: [{ path: '/srv', content: '' }] })).rejects.toThrow('/srv is a folder');
    await upgrade({});
    expect(await contents()).toBe('own');
  });

  test("the kubelet's flags stay text, need a drain, and are tried on the kubelet first", async () => {
    const value = `a b"c'\\ $HOME %h`;
    const flags = { kubeletArgs: { 'node-labels': value } };
    await guest.sh(`
      printf '#!/bin/sh\\nprintf "%%s\\\\n" "$@" >/root/flags\\n' >/usr/local/bin/kubelet; chmod +x /usr/local/bin/kubelet
      printf '[Service]\\nType=oneshot\\nExecStart=/bin/true\\n' >/etc/systemd/system/kubelet.service`);
    const change = { kubernetes: false, settings: true };
    expect(await on(flags, (installation) => stage(installation, change))).toBe(true);
    await expect(on(flags, (each) => carryOut(each, { ...change, inService: true }))).rejects.toThrow(
      'must be drained',
    );
    await on(flags, (installation) => carryOut(installation, change));
    expect(await guest.sh('systemctl start kubelet; cat /root/flags')).toBe(`--node-labels=${value}`);
    expect(await on(flags, (installation) => stage(installation, change))).toBe(false);

    await copyFile(await findProgram('kubelet'), join(guest.root, 'root/kubelet'));
    const tried = (kubeletArgs: object) => on({ kubeletArgs }, (each) => tryKubeletFlags(each, '/root/kubelet'));
    await tried({ 'max-pods': '5' });
    await expect(tried({ 'max-pod': '5' })).rejects.toThrow('refuses --max-pod.');
    await expect(tried({ 'max-pods': 'many' })).rejects.toThrow('refuses --max-pods.');
  });

  test('swap units stay off through a power cut, and a hook that it interrupts is run again only when asked', async () => {
    await guest.sh(`
      cd /etc/systemd/system
      printf '[Service]\\nExecStart=touch /run/swapped\\n[Install]\\nWantedBy=sysinit.target\\n[Unit]\\nDefaultDependencies=no\\n' >zramswap.service
      printf '[Swap]\\nWhat=/swapfile\\n' >swapfile.swap
      systemctl -q enable --now zramswap; until [ -e /run/swapped ]; do sleep 0.1; done`);
    await on({}, ({ session, spec }) => prepareOs(session, spec));
    const commands = ['echo ran >>/root/hook; [ -e /root/go-on ] || sleep 600'];
    const hook = (attempt: string) =>
      on({}, ({ session }) =>
        runCommands(session, { name: 'afterJoin', commands, operation: 'join', attempt, environment: { A: 'b' } }),
      );
    const cut = hook('first').catch(String);
    await expect.poll(() => guest.sh('cat /root/hook || true')).toBe('ran');
    await guest.powerOff();
    await guest.cutConnections();
    await guest.powerOn();
    await cut;

    expect(await guest.sh('ls /run')).not.toContain('swapped');
    // A container activates no swap unit, so systemd is asked which files it would read for one that is new.
    expect(
      await guest.sh(
        'cp /etc/systemd/system/swapfile.swap /run/systemd/system/new.swap; systemctl daemon-reload; systemctl cat new.swap swapfile.swap | grep -c "^ConditionPathExists=!/$"',
      ),
    ).toBe('2');

    await guest.sh('touch /root/go-on');
    await expect(hook('first')).rejects.toThrow('hooks.afterJoin[0] was interrupted');
    await hook('second');
    await hook('third');
    expect(await guest.sh('cat /root/hook')).toBe('ran\nran');
  });
});

const noDnf =
  skip ?? (process.env.CI || whichProgram('createrepo_c') ? undefined : 'it needs dnf, rpm and createrepo-c');

test('dnf installs the default packages by their RPM names, and a wrong name is not tried for ever', async ({
  skip,
}) => {
  skip(noDnf !== undefined, noDnf);
  const dir = await mkdtemp(join(tmpdir(), 'slipway-rpm-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const names = ['chrony', 'conntrack-tools', 'ebtables', 'ipset', 'ipvsadm', 'openssl', 'socat'];
  const parts = names.map(
    (name) => `%package -n ${name}\nSummary: a stand-in\n%description -n ${name}\n%files -n ${name}\n`,
  );
  const head =
    'Name: all\nVersion: 1\nRelease: 1\nSummary: stand-ins\nLicense: none\nBuildArch: noarch\n%description\n';
  await Promise.all(['bin', 'repos'].map((name) => mkdir(join(dir, name))));
  await writeFile(join(dir, 'all.spec'), head + parts.join(''));
  await writeFile(join(dir, 'repos/local.repo'), `[local]\nname=local\nbaseurl=file://${dir}/RPMS\ngpgcheck=0\n`);
  // The real dnf, on a root of its own.
  const dnf = `${whichProgram('dnf')} --installroot=${dir}/root --releasever=9 --setopt=reposdir=${dir}/repos`;
  await writeFile(join(dir, 'bin/dnf'), `#!/bin/sh\nexec ${dnf} "$@"\n`, { mode: 0o755 });
  const env = { PATH: `${dir}/bin:/usr/bin:/bin`, HOME: dir, LC_ALL: 'C' };
  await run('sh', ['-ec', 'rpmbuild --quiet -bb -D "_topdir $HOME" all.spec; createrepo_c RPMS'], { cwd: dir, env });
  const install = (packages: string[]) =>
    run('sh', ['-c', packagesScript({ iso: 'none', update: true, packages }, 'dnf')], { env });

  await install(defaultPackages('dnf', false));
  const { stdout } = await run('rpm', ['--root', `${dir}/root`, '-qa', '--qf', '%{NAME}\n'], { env });
  expect(stdout.trim().split('\n').toSorted()).toEqual(names);
  const failure = await install(['conntrack']).catch((error) => error);
  expect([failure.code, failure.stdout + failure.stderr]).toEqual([1, expect.stringMatching(LASTING_FAILURE)]);
});
