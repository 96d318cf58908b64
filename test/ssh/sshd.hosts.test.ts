import { createHash, createPublicKey, generateKeyPairSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { askForCertificate, flawOf } from '../../clients/ssh/certificates.js';
import { scanHostKey, type SshLogin } from '../../clients/ssh/connect.js';
import { fingerprint, trustedKeys } from '../../clients/ssh/host-keys.js';
import { jobState, lastJobNumber, readJobFile, runJob, stopJobs } from '../../clients/ssh/jobs.js';
import { type Session, withSession } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes, uploadFile } from '../../clients/ssh/upload.js';
import { strings } from '../../clients/ssh/wire.js';
import { makeKey } from '../support/hosts/accounts.js';
import { type Guest, startGuest } from '../support/hosts/guest.js';
import { startNetwork, type TestNetwork } from '../support/hosts/network.js';
import { run, whyNoHosts } from '../support/hosts/root.js';

const skip = whyNoHosts();
const signal = new AbortController().signal;
const problem = (kind: string, reason: string) => ({ facts: { kind, reason } });

describe.skipIf(skip)(`SSH to a real sshd${skip ? ` (skipped: ${skip})` : ''}`, () => {
  let network: TestNetwork;
  let guest: Guest;
  const local = (name: string) => join(guest.root, '..', name);
  const address = () => ({ host: guest.address, port: guest.port, hostKeys: guest.hostKeys });
  const root = (): SshLogin => ({ ...address(), user: 'root', privateKey: guest.credentials.privateKey });
  const admin = (): SshLogin => ({ ...address(), user: 'admin', password: guest.credentials.password });
  const as = <T>(login: SshLogin, work: (session: Session) => Promise<T>) => withSession(login, signal, work);
  const whoAmI = (login: SshLogin) => as(login, (session) => session.run('ask', 'id -un'));

  async function bigFile(megabytes: number) {
    const bytes = randomBytes(megabytes << 20);
    await writeFile(local('big'), bytes);
    return { path: local('big'), sha256: createHash('sha256').update(bytes).digest('hex') };
  }

  beforeAll(async () => {
    network = await startNetwork();
    guest = await startGuest(network);
  }, 900_000);
  afterAll(async () => {
    await guest?.stop();
    await network?.stop();
  });

  test('is root by key, and through sudo by password', async () => {
    expect([await whoAmI(root()), await whoAmI(admin())]).toEqual(['root', 'root']);
  });

  test('keeps the password out of a file, whether or not sudo asks for it', async () => {
    const bytes = Buffer.concat([Buffer.from(`'"$(reboot)\`x\`\r\n`), randomBytes(999)]);
    await as(admin(), (session) => uploadBytes(session, bytes, { path: "/srv/it's $(here)", mode: '0600' }));
    await guest.sh('echo "admin ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/free');
    await as(admin(), (session) => uploadBytes(session, bytes, { path: '/srv/free', mode: '0600' }));
    await guest.sh('rm /etc/sudoers.d/free');

    expect(await readFile(join(guest.root, "srv/it's $(here)"))).toEqual(bytes);
    expect(await readFile(join(guest.root, 'srv/free'))).toEqual(bytes);
  });

  test('ignores what the login shell prints', async () => {
    await guest.sh('cp /root/.bashrc /root/.bashrc.kept; echo "echo Welcome" >/root/.bashrc');
    const answer = await whoAmI(root());
    await guest.sh('mv /root/.bashrc.kept /root/.bashrc');
    expect(answer).toBe('root');
  });

  test('falls back to the password when the key is refused', async () => {
    expect(await whoAmI({ ...admin(), privateKey: guest.credentials.privateKey })).toBe('root');
  });

  test('reads keys with CRLF and a BOM, with a passphrase, and in PKCS#8', async () => {
    const locked = await makeKey(local('locked'), 'ed25519', 'open sesame');
    const pkcs8 = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
      type: 'pkcs8',
      format: 'pem',
    });
    await writeFile(local('pkcs8'), pkcs8, { mode: 0o600 });
    const { stdout: publicKey } = await run('ssh-keygen', ['-y', '-f', local('pkcs8')]);
    await guest.sh('printf "%s\\n" "$@" >>/root/.ssh/authorized_keys', locked.publicKey, publicKey);

    const fromWindows = `\uFEFF${guest.credentials.privateKey.replaceAll('\n', '\r\n')}`;
    expect(await whoAmI({ ...root(), privateKey: fromWindows })).toBe('root');
    expect(await whoAmI({ ...root(), privateKey: locked.privateKey, passphrase: 'open sesame' })).toBe('root');
    expect(await whoAmI({ ...root(), privateKey: String(pkcs8) })).toBe('root');
    await expect(whoAmI({ ...root(), privateKey: locked.privateKey })).rejects.toThrow(/passphrase is missing/);
    await expect(whoAmI({ ...root(), privateKey: locked.publicKey })).rejects.toThrow(/not the \.pub file/);
  });

  test("reads a key that is locked with ChaCha20, and OpenSSL's Ed25519, and says how to convert others", async () => {
    await run('ssh-keygen', [
      '-q',
      '-t',
      'ed25519',
      '-Z',
      'chacha20-poly1305@openssh.com',
      '-N',
      'sésame',
      '-f',
      local('chacha'),
    ]);
    await run('ssh-keygen', ['-q', '-t', 'ed25519', '-Z', '3des-cbc', '-N', 'sesame', '-f', local('des')]);
    const { stdout: pkcs8 } = await run('openssl', ['genpkey', '-algorithm', 'ed25519']);
    const point = Buffer.from(createPublicKey(pkcs8).export({ format: 'jwk' }).x!, 'base64url');
    const publicKeys = [
      await readFile(local('chacha.pub'), 'utf8'),
      `ssh-ed25519 ${strings('ssh-ed25519', point).toString('base64')}`,
    ];
    await guest.sh('printf "%s\\n" "$@" >>/root/.ssh/authorized_keys', ...publicKeys);

    const chacha = { ...root(), privateKey: await readFile(local('chacha'), 'utf8') };
    expect(await whoAmI({ ...chacha, passphrase: 'sésame' })).toBe('root');
    await expect(whoAmI({ ...chacha, passphrase: 'wrong' })).rejects.toThrow(/passphrase is missing or wrong/);
    await expect(whoAmI(chacha)).rejects.toThrow(/passphrase is missing or wrong/);
    expect(await whoAmI({ ...root(), privateKey: pkcs8 })).toBe('root');
    await expect(whoAmI({ ...root(), privateKey: 'PuTTY-User-Key-File-3: ssh-ed25519' })).rejects.toThrow(/puttygen/);
    const des = { ...root(), privateKey: await readFile(local('des'), 'utf8'), passphrase: 'sesame' };
    await expect(whoAmI(des)).rejects.toThrow(/refused the private key|ssh-keygen -p -Z/);
  });

  async function certify(authority: string, file: string, ...options: string[]) {
    await run('ssh-keygen', ['-q', '-s', local(authority), '-I', 'test', ...options, `${file}.pub`]);
    return readFile(`${file}-cert.pub`, 'utf8');
  }
  const configure = (line: string) =>
    guest.sh('echo "$1" >/etc/ssh/sshd_config.d/test.conf; systemctl reset-failed ssh; systemctl restart ssh', line);

  test.for(['ed25519', 'ecdsa', 'rsa'])('logs in by a user certificate, with %s keys', async (type) => {
    const [authority, { privateKey }] = [await makeKey(local('ca'), type), await makeKey(local('user'), type)];
    await guest.sh('echo "$1" >/etc/ssh/users.pub', authority.publicKey);
    await configure('TrustedUserCAKeys /etc/ssh/users.pub');
    const signed = async (...options: string[]) => ({
      ...root(),
      privateKey,
      certificate: await certify('ca', local('user'), ...options),
    });

    expect(await whoAmI(await signed('-n', 'root'))).toBe('root');
    await expect(whoAmI(await signed('-n', 'other'))).rejects.toThrow(/refused the certificate and the private key/);
    await expect(whoAmI(await signed('-n', 'root', '-V', '-2d:-1d'))).rejects.toThrow(/has expired/);
    await expect(whoAmI({ ...(await signed('-n', 'root')), privateKey: root().privateKey })).rejects.toThrow(
      /another key/,
    );
  });

  test.for(['ed25519', 'ecdsa', 'rsa'])("trusts a host by its certificate from an authority's %s key", async (type) => {
    const [authority, other] = [await makeKey(local('ca'), type), await makeKey(local('other-ca'), type)];
    const file = join(guest.root, 'etc/ssh/ssh_host_ecdsa_key');
    const by = (knownHosts: string) => ({ ...root(), hostKeys: trustedKeys(knownHosts, guest.address, guest.port) });
    const trusting = `@cert-authority * ${authority.publicKey}`;
    async function show(...options: string[]) {
      await certify('ca', file, '-h', ...options);
      await configure('HostCertificate /etc/ssh/ssh_host_ecdsa_key-cert.pub');
      return scanHostKey(address(), signal, by(trusting).hostKeys);
    }

    expect(await show('-n', guest.address)).toBe(by(trusting).hostKeys[0]);
    expect(await whoAmI(by(trusting))).toBe('root');
    await expect(whoAmI(by(`@cert-authority * ${other.publicKey}`))).rejects.toThrow(/authority that is not trusted/);
    await expect(whoAmI(by(`${trusting}\n@revoked * ${guest.hostKeys[1]}`))).rejects.toThrow(/is revoked/);
    const certificate = (await askForCertificate(connect(guest.port, guest.address)))!;
    expect(
      flawOf({ ...certificate, signed: Buffer.concat([certificate.signed, Buffer.of(0)]) }, guest.address),
    ).toMatch(/signature/);
    await show('-n', 'elsewhere');
    await expect(whoAmI(by(trusting))).rejects.toThrow(/does not name/);
    await show('-n', guest.address, '-V', '-2d:-1d');
    await expect(whoAmI(by(trusting))).rejects.toThrow(/has expired/);
    await configure('');
  });

  test('shares one login to a bastion, and tells its troubles from those of the host', async () => {
    await guest.sh('useradd -m -s /usr/sbin/nologin jump; cp -r /root/.ssh /home/jump; chown -R jump /home/jump');
    const bastion = { ...root(), user: 'jump' };
    const inner = { ...admin(), host: guest.internalAddress, port: 22, bastion };
    expect(await Promise.all([1, 2, 3, 4].map(() => whoAmI(inner)))).toEqual(Array(4).fill('root'));
    const file = await bigFile(8);
    expect(await as(inner, (session) => uploadFile(session, file, { path: '/srv/far', mode: '0600' }))).toBe(true);
    expect(String(await as(inner, async (session) => (await once(await session.forward(22), 'data'))[0]))).toMatch(
      /^SSH-/,
    );
    expect(await guest.sh('journalctl -u ssh | grep -c "Accepted publickey for jump"')).toBe('1');

    await guest.cutConnections();
    await expect.poll(() => whoAmI(inner).catch(String)).toBe('root');
    await expect(whoAmI({ ...inner, port: 23 })).rejects.toMatchObject(problem('waiting', 'HostUnreachable'));
    await expect(whoAmI({ ...inner, bastion: { ...bastion, hostKeys: ['ssh-ed25519 AAAA'] } })).rejects.toMatchObject(
      problem('blocked', 'BastionKeyChanged'),
    );
    await expect(whoAmI({ ...inner, bastion: { ...bastion, user: 'nobody' } })).rejects.toThrow(/bastion.*user nobody/);
    await expect(whoAmI(bastion)).rejects.toMatchObject(problem('blocked', 'NoShell'));
  });

  test('names a wrong password and a user without sudo', async () => {
    await expect(whoAmI({ ...admin(), password: 'wrong' })).rejects.toMatchObject(problem('blocked', 'LoginRefused'));
    await guest.sh('useradd -m plain; cp -r /root/.ssh /home/plain; chown -R plain /home/plain');
    await expect(whoAmI({ ...root(), user: 'plain' })).rejects.toMatchObject(problem('blocked', 'SudoRefused'));
  });

  test('accepts any one trusted key, whichever the server prefers', async () => {
    for (const key of guest.hostKeys) expect(await whoAmI({ ...root(), hostKeys: [key] })).toBe('root');
    expect(await scanHostKey(address(), signal)).toBe(guest.hostKeys[0]);
    expect(await guest.sh('ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub')).toContain(
      fingerprint(guest.hostKeys[0]!),
    );
  });

  test('does not begin to log in to a host whose key has changed', async () => {
    const before = { ...admin(), user: 'canary' };
    await guest.changeHostKeys();
    await expect(whoAmI(before)).rejects.toMatchObject(problem('blocked', 'HostKeyChanged'));

    // sshd logs the name of an unknown user as soon as it is sent.
    await expect(whoAmI({ ...admin(), user: 'control' })).rejects.toThrow(/refused/);
    await expect.poll(() => guest.sh('journalctl -u ssh')).toContain('control');
    expect(await guest.sh('journalctl -u ssh')).not.toContain('canary');
  });

  test('leaves no file after a cut upload, and skips a file that is there', async () => {
    const [file, to] = [await bigFile(16), { path: '/srv/cut/big', mode: '0755' }];
    const upload = () => as(root(), (session) => uploadFile(session, file, to));
    await guest.cutAfter(4 << 20);
    await expect(upload()).rejects.toMatchObject(problem('fault', 'ConnectionLost'));
    await expect.poll(() => guest.sh('ls -A /srv/cut')).toBe('');

    expect([await upload(), await upload()]).toEqual([true, false]);
    expect(await guest.sh('sha256sum /srv/cut/big')).toContain(file.sha256);
  });

  test('discards bytes that do not match their hash, and names a full disk', async () => {
    await guest.sh('mkdir /srv/small; mount -t tmpfs -o size=2m tmpfs /srv/small');
    const upload = (file: any) => as(admin(), (s) => uploadFile(s, file, { path: '/srv/small/f', mode: '0644' }));
    const mislabelled = { ...(await bigFile(1)), sha256: '0'.repeat(64) };
    await expect(upload(mislabelled)).rejects.toMatchObject(problem('fault', 'UploadDamaged'));
    await expect(upload(await bigFile(8))).rejects.toMatchObject(problem('blocked', 'DiskFull'));
    expect(await guest.sh('ls -A /srv/small')).toBe('');
  });

  const gatedJob = (key: string) => ({
    key,
    timeoutSec: 600,
    prepare: () => sh`echo ran >>/srv/${key}; until [ -e /srv/${key}.go ]; do sleep 0.1; done; echo bye; exit 3`,
  });
  const runs = (key: string) => guest.sh('cat "/srv/$1" 2>/dev/null || true', key);

  test('runs a job once, through a lost connection and racing retries', async () => {
    const attempt = () => as(admin(), (session) => runJob(session, gatedJob('once-1')));
    const first = Promise.allSettled([attempt(), attempt()]);
    await expect.poll(() => runs('once-1')).toBe('ran');
    await guest.cutConnections();
    expect((await first).map(({ status }) => status)).toEqual(['rejected', 'rejected']);

    const retries = Promise.all([attempt(), attempt()]);
    await guest.sh('touch /srv/once-1.go');
    expect([...(await retries), await attempt()]).toEqual(Array(3).fill({ state: 'done', code: 3 }));
    expect(await runs('once-1')).toBe('ran');
    expect(await as(root(), (session) => readJobFile(session, 'once-1', 'log'))).toBe('bye');
    expect(await as(root(), (session) => lastJobNumber(session, 'once'))).toBe(1);
  });

  test('ends a job that overruns, and one that is stopped', async () => {
    const overrun = await as(root(), (session) => runJob(session, { ...gatedJob('slow-1'), timeoutSec: 1 }));
    expect(overrun).toEqual({ state: 'done', code: 124 });

    const stopped = as(root(), (session) => runJob(session, gatedJob('slow-2')));
    await expect.poll(() => runs('slow-2')).toBe('ran');
    await as(root(), (session) => stopJobs(session, 'slow-*'));
    expect(await stopped).toEqual({ state: 'interrupted' });
    expect(await guest.sh('pgrep -c -f "slow-[2]/input" || true')).toBe('0');
  });

  test('reports a job as interrupted after a power cut, and does not run it again', async () => {
    const attempt = () => as(root(), (session) => runJob(session, gatedJob('power-1')));
    const first = attempt().catch((error) => error);
    await expect.poll(() => runs('power-1')).toBe('ran');
    expect(await as(root(), (session) => jobState(session, 'power-1'))).toEqual({ state: 'running' });
    await guest.powerOff();
    await guest.cutConnections();
    expect(await first).toMatchObject(problem('fault', 'ConnectionLost'));
    await expect(whoAmI({ ...root(), timeoutMs: 500 })).rejects.toMatchObject(problem('waiting', 'HostUnreachable'));

    await guest.powerOn();
    expect(await attempt()).toEqual({ state: 'interrupted' });
    expect(await runs('power-1')).toBe('ran');
  });
});
