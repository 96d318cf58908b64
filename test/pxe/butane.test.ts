import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { payloadOf } from '../../activities/pxe/payload.js';
import type { Secret } from '../../api/kubernetes.js';
import { hasGuest, IGNITION_VALIDATE, NO_GUEST } from '../support/qemu/guest.js';
import { hasUpstream, NO_UPSTREAM, upstream } from '../support/upstream.js';
import { MARKER } from './site.js';

const HEAD = 'variant: fcos\nversion: 1.4.0\n';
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
      partitions: [{ label: root, number: 1, size_mib: 100, start_mib: 1, wipe_partition_entry: true, resize: true }]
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
  [`${HEAD}storage: {files: [{path: /a, contents: {inline: 1.30}}]}`, 'inline must be text'],
  [`${HEAD}storage: {files: [{path: /a, contents: {inline: a, source: b}}]}`, 'both "inline" and "source"'],
  [`${HEAD}storage: {files: [{path: /a, contents: {local: ${MARKER}}}]}`, 'contents.local names local files'],
  [`${HEAD}storage: {files: [{path: /a}], links: [{path: /a, target: b}]}`, 'links[0].path is used twice'],
  [`${HEAD}storage: {trees: [{local: a}]}`, 'storage.trees names local files'],
  [`${HEAD}storage: {filesystems: [{device: /a, with_mount_unit: true}]}`, 'with_mount_unit is not supported'],
  [`${HEAD}boot_device: {mirror: {devices: [/a]}}`, 'boot_device is not supported'],
  [`${HEAD}grub: {users: [{name: a}]}`, 'grub is not supported'],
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
      (at, cut, stray) => {
        const { body, ...said } = payload(text.slice(0, at) + stray + text.slice(at + cut));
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
