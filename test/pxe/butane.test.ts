import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { payloadOf } from '../../activities/pxe/payload.js';
import type { Secret } from '../../api/kubernetes.js';
import { hasGuest, IGNITION_VALIDATE, NO_GUEST } from '../support/qemu/guest.js';
import { hasUpstream, NO_UPSTREAM, upstream } from '../support/upstream.js';
import { MARKER } from './site.js';

const at = (version: string) => `variant: fcos\nversion: ${version}\n`;
const HEAD = at('1.4.0');
const EVERYTHING = `${HEAD}
ignition:
  config:
    merge: [{ source: 'https://config.example/a', http_headers: [{ name: A, value: b }] }]
  timeouts: { http_response_headers: 5, http_total: 60 }
  security: { tls: { certificate_authorities: [{ inline: pem }] } }
  proxy: { https_proxy: 'https://proxy.example', no_proxy: [a] }
kernel_arguments: { should_exist: [quiet], should_not_exist: [splash] }
storage:
  disks:
    - device: /dev/vda
      wipe_table: true
      partitions: [{ label: data, number: 1, size_mib: 100, start_mib: 1, wipe_partition_entry: true, resize: true }]
  raid: [{ name: md, level: raid1, devices: [/dev/vdb, /dev/vdc] }]
  luks: [{ name: data, device: /dev/vdd, key_file: { inline: key }, wipe_volume: true }]
  filesystems: [{ device: /dev/vda1, format: xfs, path: /var, wipe_filesystem: yes, mount_options: [ro], with_mount_unit: false }]
  directories: [{ path: /opt/a, mode: 0755, user: { id: 0 } }]
  links: [{ path: /opt/b, target: /opt/a }]
  files:
    - path: /etc/motd
      mode: 0644
      contents:
        inline: |
          Grüße
          50% & more
      append: [{ inline: '' }]
systemd:
  units: [{ name: a.service, mask: false, dropins: [{ name: b.conf, contents: '[Unit]' }] }]
passwd:
  users: [{ name: core, ssh_authorized_keys: [key], no_create_home: true, home_dir: /h, primary_group: g }]
  groups: [{ name: g, gid: 7 }]
`;

function payload(content: string | Buffer, format = 'fcos') {
  const data = { ignition: Buffer.from(content).toString('base64'), format: btoa(format) };
  return payloadOf({ namespace: 'default', name: 's' }, { data } as unknown as Secret);
}

/** It only warns about a key that it does not know, so its output counts as well. */
function validate(config: string | undefined) {
  const { status, stdout, stderr } = spawnSync(IGNITION_VALIDATE, ['-'], { input: config, encoding: 'utf8' });
  return { status, said: stdout + stderr };
}

test("metal-operator's discovery template passes ignition-validate", ({ skip }) => {
  skip(!hasUpstream, NO_UPSTREAM);
  skip(!hasGuest, NO_GUEST);
  const values = {
    Image: 'registry.example/probe:1',
    Flags: '--server-uuid=1',
    PasswordHash: '$2a$10$a/b.c',
    SSHPublicKey: 'ssh-rsa AAAAB3Nza+/=\n',
  };
  const template = readFileSync(upstream('pxe/discovery-ignition-template.yaml'), 'utf8');
  const { body, warnings } = payload(
    template.replace(/\{\{\.(\w+)\}\}/g, (_, name: keyof typeof values) => values[name]),
  );

  expect(validate(body)).toEqual({ status: 0, said: '' });
  expect(warnings).toEqual([]);
  expect(JSON.parse(body!).passwd.users).toEqual([
    { name: 'metal', passwordHash: '$2a$10$a/b.c', groups: ['wheel'], sshAuthorizedKeys: ['ssh-rsa AAAAB3Nza+/='] },
  ]);
});

test('Ignition knows every key of every section', ({ skip }) => {
  skip(!hasGuest, NO_GUEST);
  const { body, warnings } = payload(EVERYTHING);
  expect(validate(body)).toEqual({ status: 0, said: '' });
  expect(warnings).toEqual([]);
  expect(JSON.parse(body!).storage).toMatchObject({
    files: [{ mode: 420 }],
    disks: [{ partitions: [{ sizeMiB: 100, startMiB: 1 }] }],
  });
});

test.for([
  ['a BOM', Buffer.from(`\uFEFF${EVERYTHING}`)],
  ['CRLF', Buffer.from(EVERYTHING.replaceAll('\n', '\r\n'))],
  ['UTF-16', Buffer.from(`\uFEFF${EVERYTHING}`, 'utf16le')],
  ['empty documents', Buffer.from(`---\n---\n${EVERYTHING}---\n`)],
] as const)('a file with %s gives the same config', ([, bytes]) => {
  expect(payload(bytes)).toEqual({ body: payload(EVERYTHING).body, warnings: [] });
});

test.for([
  ['', 'must be a mapping'],
  ['variant: fcos\nversion: 1.4', 'must be one of fcos 1.0.0'],
  [`variant: ${MARKER}\nversion: 1.4.0`, 'must be one of'],
  [`${HEAD}passwd: *${MARKER}`, 'line 3'],
  [`${HEAD}passwd: !${MARKER} x`, 'line 3'],
  [`${HEAD}passwd: ${MARKER}`, 'passwd must be a mapping'],
  [`${HEAD}passwd: {users: [{gecos: ${MARKER}}]}`, 'passwd.users[0].name is required'],
  [`${HEAD}storage: {files: [{path: ${MARKER}}]}`, 'storage.files[0].path must be an absolute path'],
  [`${HEAD}storage: {files: [{path: /a, mode: '0644'}]}`, 'mode must be a whole number'],
  [`${HEAD}storage: {files: [{path: /a, contents: {inline: [a]}}]}`, 'inline must be text'],
  [`${HEAD}storage: {files: [{path: /a, contents: {inline: a, source: b}}]}`, 'both "inline" and "source"'],
  [`${HEAD}storage: {files: [{path: /a, contents: {local: ${MARKER}}}]}`, 'contents.local names local files'],
  [`${HEAD}storage: {files: [{path: /a}], links: [{path: /a, target: b}]}`, 'links[0].path is used twice'],
  [`${HEAD}storage: {trees: [{local: a}]}`, 'storage.trees names local files'],
  [`${HEAD}storage: {filesystems: [{device: /a, with_mount_unit: true}]}`, 'format is required with with_mount_unit'],
  [`${HEAD}storage: {filesystems: [{device: /a, format: xfs, with_mount_unit: true}]}`, 'path is required with'],
  [`${HEAD}storage: {filesystems: [{device: /a, path: /var/a/}]}`, 'path has a slash or a dot too many'],
  [`${HEAD}storage: {filesystems: [{device: /a}, {device: /a}]}`, 'filesystems[1].device is used twice'],
  [`${HEAD}storage: {files: [{path: /a, contents: {inline: !!binary ${MARKER}}}]}`, 'is not base64'],
  [`${HEAD}passwd: {users: [{name: !!binary AP8=}]}`, 'name must be UTF-8 text'],
  [`${HEAD}boot_device: {mirror: {devices: [/a]}}`, 'two or more different disks'],
  [`${HEAD}boot_device: {layout: ${MARKER}}`, 'layout must be one of x86_64, aarch64, ppc64le'],
  [`${at('1.7.0')}boot_device: {mirror: {devices: [/a, /b]}}`, 'layout is required with a mirror'],
  [`${at('1.6.0')}boot_device: {layout: s390x-eckd, luks: {tpm2: true}}`, 'such as /dev/dasda'],
  [`${at('1.6.0')}boot_device: {luks: {cex: {enabled: true}}}`, 'needs an s390x layout'],
  [`${at('1.6.0')}storage: {filesystems: [{device: /a, format: xfs, path: /b, with_mount_unit: true}]}`, 'under /etc'],
  [`${at('1.5.0')}grub: {users: [{name: a}]}`, 'password_hash is required'],
  [`${at('1.5.0')}grub: {users: [{name: a; b, password_hash: ${MARKER}}]}`, 'part of a command'],
  [`${HEAD}systemd: {units: [{name: ${MARKER}}]}`, 'must end in a unit type'],
])('bad Butane %# names its cause and quotes nothing', ([text, cause]) => {
  const result = payload(text!);
  expect(result.problem?.message).toContain(cause);
  expect(JSON.stringify(result)).not.toContain(MARKER);
});

test('an unknown key is left out with a warning that does not quote it', () => {
  expect(payload(`${HEAD}passwd: {${MARKER}: 1}`)).toEqual({
    body: '{"passwd":{},"ignition":{"version":"3.3.0"}}',
    warnings: ['Butane: unknown keys in passwd are ignored (1)'],
  });
});

test('without the format fcos, the payload must be Ignition, and is served as it is', () => {
  const json = '{ "ignition": {"version": "3.4.0"} }\n';
  expect(payload(json, '').body).toBe(json);
  expect(payload(HEAD, 'butane').problem?.fix).toContain('add the key "format"');
  expect(payload('[]', '').problem?.message).toContain('no ignition.version');
});

test('any inline text arrives unchanged', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), (inline) => {
      const { body } = payload(
        `${HEAD}storage:\n  files:\n    - path: /a\n      contents:\n        inline: ${JSON.stringify(inline)}\n`,
      );
      expect(Buffer.from(JSON.parse(body!).storage.files[0].contents.source.split(',')[1], 'base64').toString()).toBe(
        inline,
      );
    }),
    { seed: 4 },
  );
});

test('a damaged file gives a config or a problem, and the problem holds nothing of the file', () => {
  const text = EVERYTHING.replace(/\b(core|root|quiet|pem|key)\b/g, MARKER);
  fc.assert(
    fc.property(
      fc.nat(text.length),
      fc.nat(5),
      fc.constantFrom(...'*&!|>%@"\'{}[]:\t\n'.split('')),
      (place, cut, stray) => {
        const { body, ...said } = payload(text.slice(0, place) + stray + text.slice(place + cut));
        expect(body === undefined).toBe(said.problem !== undefined);
        expect(JSON.stringify(said)).not.toContain('hunter');
      },
    ),
    { seed: 4, numRuns: 500 },
  );
});

test.for(['storge', 'Storage', 'stroage', 'storages'])('the warning for %s names the key that was meant', (typed) => {
  expect(payload(`${HEAD}${typed}: {}`).warnings).toEqual([
    'Butane: unknown keys in the document are ignored (1); did you mean storage?',
  ]);
});

function translated(body: string, head = at('1.5.0')) {
  const { body: json, problem, warnings } = payload(head + body);
  if (problem) throw new Error(problem.message);
  return { ...JSON.parse(json!), warnings };
}
const bytesOf = ({ source }: { source: string }) => Buffer.from(source.split(',')[1]!, 'base64');

const MOUNTS = `
storage:
  luks: [{ name: far, device: /dev/vdd, clevis: { tang: [{ url: 'http://tang.example', thumbprint: a }] } }]
  filesystems:
    - { device: /dev/vdb, format: xfs, path: /var/lib/app-data, with_mount_unit: true }
    - { device: /dev/vdc, format: swap, with_mount_unit: true }
    - { device: /dev/mapper/far, format: ext4, path: /var/é, mount_options: [ro], with_mount_unit: true }
systemd:
  units: [{ name: dev-vdc.swap, enabled: false }]
`;
const MIRROR = 'boot_device: {mirror: {devices: [/dev/vda, /dev/vdb]}}\n';
const GRUB = 'grub: {users: [{name: root, password_hash: grub.pbkdf2.a}, {name: ops, password_hash: grub.pbkdf2.b}]}\n';

test('with_mount_unit makes a unit, which a unit of the same name amends', () => {
  const [local, swap, remote] = translated(MOUNTS).systemd.units;
  expect(local).toMatchObject({ name: 'var-lib-app\\x2ddata.mount', enabled: true });
  expect(local.contents).toContain('After=systemd-fsck@dev-vdb.service\n');
  expect(local.contents).toMatch(
    /Where=\/var\/lib\/app-data\nWhat=\/dev\/vdb\nType=xfs\n\n.*\nRequiredBy=local-fs.target/,
  );
  expect(swap).toEqual({ name: 'dev-vdc.swap', enabled: false, contents: expect.stringContaining('=swap.target') });
  expect(remote.name).toBe('var-\\xc3\\xa9.mount');
  expect(remote.contents).toMatch(/Options=ro,_netdev\n.*RequiredBy=remote-fs.target/s);
});

test('a mirror has four partitions on each disk, two arrays and their file systems', () => {
  const { disks, raid, filesystems } = translated(MIRROR).storage;
  expect(disks.map(({ partitions }: any) => partitions.map(({ label }: any) => label).join())).toEqual([
    'bios-1,esp-1,boot-1,root-1',
    'bios-2,esp-2,boot-2,root-2',
  ]);
  expect(raid).toMatchObject([
    { name: 'md-boot', level: 'raid1', options: ['--metadata=1.0'] },
    { name: 'md-root', devices: ['/dev/disk/by-partlabel/root-1', '/dev/disk/by-partlabel/root-2'] },
  ]);
  expect(filesystems.map(({ device, format }: any) => `${device} ${format}`)).toEqual([
    '/dev/disk/by-partlabel/esp-1 vfat',
    '/dev/disk/by-partlabel/esp-2 vfat',
    '/dev/md/md-boot ext4',
    '/dev/md/md-root xfs',
  ]);
});

test('an encrypted mirror is amended by what the document says of its parts', () => {
  const { disks, luks, filesystems } = translated(`
boot_device: { layout: ppc64le, luks: { tpm2: true }, mirror: { devices: [/dev/vda, /dev/vdb] } }
storage:
  disks: [{ device: /dev/vdb, partitions: [{ label: var }, { label: root-2, size_mib: 9000 }] }]
  filesystems: [{ device: /dev/mapper/root, format: ext4 }]`).storage;
  expect(disks[1].partitions.map(({ label, sizeMiB }: any) => `${label} ${sizeMiB}`).join()).toBe(
    'prep-2 4,reserved-2 1,boot-2 384,root-2 9000,var undefined',
  );
  expect(luks).toMatchObject([{ name: 'root', device: '/dev/md/md-root', clevis: { tpm2: true } }]);
  expect(filesystems.at(-1)).toEqual({
    device: '/dev/mapper/root',
    format: 'ext4',
    label: 'root',
    wipeFilesystem: true,
  });
});

test("grub's users get their passwords", () => {
  expect(String(bytesOf(translated(GRUB).storage.files[0].append[0]))).toContain(
    'set superusers="root ops"\npassword_pbkdf2 root grub.pbkdf2.a\npassword_pbkdf2 ops grub.pbkdf2.b\n',
  );
});

test('what the shorthands make passes ignition-validate', ({ skip }) => {
  skip(!hasGuest, NO_GUEST);
  // Debian 12's Ignition is older than fcos 1.5.0, but has all of these fields.
  const { warnings: _, ...config } = translated(MIRROR + GRUB + MOUNTS);
  expect(validate(JSON.stringify({ ...config, ignition: { version: '3.3.0' } }))).toEqual({ status: 0, said: '' });
});

test.for([
  ...['1', '1.30', '0644', 'yes', '1e3', '12345678901234567890123'].map((text) => [text, Buffer.from(text)] as const),
  ['!!binary AP/+gEHDKA==', Buffer.from('00fffe8041c328', 'hex')] as const,
])('inline: %s arrives as it was typed', ([inline, bytes]) => {
  const { storage } = translated(`storage: {files: [{path: /a, contents: {inline: ${inline}}}]}`);
  expect(bytesOf(storage.files[0].contents)).toEqual(bytes);
});

test.for([
  ['storage: {files: [{path: /a, mode: 644}]}', 'files[0].mode is decimal, and so means 01204; did you mean 0644?'],
  ['storage: {directories: [{path: /a, mode: 755}]}', 'directories[0].mode is decimal'],
  ['storage: {files: [{path: /a, mode: 0644}, {path: /b, mode: 420}]}', undefined],
  ['storage: {}\nstorage: {}', 'line 4 repeats a key'],
  ['storage: {luks: [{name: a, cex: {enabled: true}}]}', 'cex is ignored, because fcos 1.5.0 does not have it'],
  ['storage: {disks: [{device: /a, partitions: [{label: root, number: 4, size_mib: 9}]}]}', 'less than 8 GiB'],
] as const)('the warning for %j', ([body, warning]) => {
  expect(translated(body).warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
});

test('the variant openshift gives the Ignition config of its MachineConfig', () => {
  const head = 'variant: openshift\nversion: 4.14.0\nmetadata: {name: a}\n';
  expect(translated('boot_device: {luks: {tpm2: true}}\nopenshift: {fips: true}', head)).toMatchObject({
    ignition: { version: '3.4.0' },
    storage: { luks: [{ options: ['--cipher', 'aes-cbc-essiv:sha256'] }] },
    warnings: [expect.stringContaining('openshift is for a MachineConfig')],
  });
});
