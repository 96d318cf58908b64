import { randomBytes } from 'node:crypto';
import { chown, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { run } from './root.js';

export interface Credentials {
  /** Logs in as `root`. */
  privateKey: string;
  publicKey: string;
  /** Logs in as `admin`, and is what its sudo asks for. */
  password: string;
}

export async function makeKey(path: string, type = 'ed25519', passphrase = '') {
  await rm(path, { force: true });
  await run('ssh-keygen', ['-q', '-t', type, '-N', passphrase, '-C', '', '-f', path]);
  return { privateKey: await readFile(path, 'utf8'), publicKey: (await readFile(`${path}.pub`, 'utf8')).trim() };
}

export async function makeCredentials(folder: string): Promise<Credentials> {
  return { ...(await makeKey(join(folder, 'id'))), password: `it's $(not) "shell" ${randomBytes(9).toString('hex')}` };
}

/** Gives a root its logins and new host keys, and returns the public halves of those. */
export async function personalise(root: string, credentials: Credentials, owner: number): Promise<string[]> {
  await mkdir(join(root, 'root/.ssh'), { recursive: true });
  await writeFile(join(root, 'root/.ssh/authorized_keys'), `${credentials.publicKey}\n`);
  await run('chown', ['-R', `${owner}:${owner}`, join(root, 'root/.ssh')]);

  const { stdout: hash } = await run('openssl', ['passwd', '-6', credentials.password]);
  const shadow = await readFile(join(root, 'etc/shadow'), 'utf8');
  await writeFile(
    join(root, 'etc/shadow'),
    shadow.replace(/^admin:[^:]*/m, () => `admin:${hash.trim()}`),
  );
  return makeHostKeys(root, owner);
}

export async function makeHostKeys(root: string, owner: number): Promise<string[]> {
  const keys = [];
  for (const type of ['ed25519', 'ecdsa']) {
    const path = join(root, `etc/ssh/ssh_host_${type}_key`);
    keys.push((await makeKey(path, type)).publicKey);
    await chown(path, owner, owner);
  }
  return keys;
}

/** Resolves once an SSH server greets on this port. */
export async function awaitSsh(host: string, port: number, isAlive: () => boolean): Promise<void> {
  while (isAlive()) {
    const greeted = await new Promise<boolean>((resolve) => {
      const socket = connect({ host, port, timeout: 5000 });
      socket.once('data', () => resolve(true));
      for (const event of ['data', 'error', 'timeout']) socket.once(event, () => socket.destroy());
      socket.once('close', () => resolve(false));
    });
    if (greeted) return;
    await setTimeout(100);
  }
  throw new Error(`The test host at ${host}:${port} ended before its SSH server answered`);
}
