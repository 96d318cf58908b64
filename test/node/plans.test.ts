import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseHostSpec } from '../../activities/host/description.js';
import { readyOf, statusAfter } from '../../activities/node/conditions.js';
import { parseCloudConfig, tokenIdOf } from '../../activities/host/plan/cloud-config.js';
import { checksumIn, componentDownload, isoDownload } from '../../activities/host/plan/downloads.js';
import { joinFailure } from '../../activities/host/plan/join-report.js';
import { JOIN_BEGINS, JOIN_LABEL } from '../../activities/host/plan/join-script.js';
import {
  fstabWithoutSwap,
  hostsFileFor,
  wantedSysctls,
  withoutOurEdits,
} from '../../activities/host/plan/system-files.js';
import { toYaml } from '../../clients/yaml.js';

const seeded = { seed: 7, numRuns: 200 };
const specWith = (more: object = {}) =>
  parseHostSpec(
    { name: 'n1', address: '192.0.2.1', kubernetesVersion: 'v1.34.3', clusterName: 'c', ...more },
    'The host',
  );

describe('a host spec', () => {
  test.for([
    [{ name: 'a;reboot' }, 'name'],
    [{ address: '$(id)' }, 'address'],
    [{ internalAddress: '10.0.0.1 --flag' }, 'internalAddress'],
    [{ kubernetesVersion: '1.30' }, 'kubernetesVersion'],
    [{ arch: 'amd64/../x' }, 'arch'],
    [{ repository: { packages: ['-oAPT::x'] } }, 'repository.packages.0'],
    [{ repository: { iso: '../x.iso' } }, 'repository.iso'],
    [{ containerManager: { criSocket: '/a b' } }, 'containerManager.criSocket'],
    [{ component: { host: 'file:///etc' } }, 'component.host'],
    [{ peers: [{ name: 'a\n1.2.3.4 b' }] }, 'peers.0.name'],
  ] as const)('%j is refused by its field', ([given, field]) => {
    expect(() => specWith(given)).toThrow(`not valid: ${field}:`);
  });
});

describe('cloud-config', () => {
  const joins = 'runcmd:\n  - kubeadm join x\n';
  const parse = (text: string | Buffer) => parseCloudConfig(Buffer.from(text), 'n1', 'The data');

  test('any bytes survive any encoding', () => {
    const encodings = fc.constantFrom('b64', 'base64', 'gz+b64', 'gzip+base64', 'base64+gzip');
    fc.assert(
      fc.property(fc.uint8Array(), fc.string({ unit: 'binary' }), encodings, (bytes, text, encoding) => {
        const content = (encoding.includes('gz') ? gzipSync(bytes) : Buffer.from(bytes))
          .toString('base64')
          .replace(/.{20}/g, '$&\n');
        const { files } = parse(
          joins +
            toYaml({
              write_files: [
                { path: '/a', encoding, content },
                { path: '/b', content: text },
              ],
            }),
        );
        expect(files.map((file) => file.content)).toEqual([Buffer.from(bytes), Buffer.from(text)]);
      }),
      seeded,
    );
  });

  test('unquoted scalars and !!binary mean what was written', () => {
    const gzipped = gzipSync(Buffer.from([0xff, 0])).toString('base64');
    const config = parse(
      `${joins}  - [echo, 1.30, 0644, yes, a b]\nwrite_files:\n- {path: a, permissions: 0755, append: true, encoding: gzip, content: !!binary "${gzipped}"}\nusers: []\nbootcmd: null\n`,
    );
    expect(config.runcmd[1]).toBe("'echo' '1.30' '0644' 'yes' 'a b'");
    expect(config.files).toEqual([
      { path: '/a', mode: '0755', append: true, owner: 'root:root', content: Buffer.from([0xff, 0]) },
    ]);
  });

  test('a BOM, CRLF and UTF-16 give the same result, and Jinja needs its header', () => {
    const body = `#cloud-config\n${joins}  - |\n    echo {{ v1.local_hostname }} {% raw %}{{ .Id }}{% endraw %} \${#x}\n`;
    const text = `## template: jinja\n${body}`;
    expect(parse(text).runcmd[1]).toBe('echo n1 {{ .Id }} ${#x}\n');
    expect(parse(`\uFEFF${text.replaceAll('\n', '\r\n')}`)).toEqual(parse(text));
    expect(parse(Buffer.from(`\uFEFF${text}`, 'utf16le'))).toEqual(parse(text));
    expect(parse(body).runcmd[1]).toContain('{{ v1.local_hostname }}');
  });

  test.for([
    [`${joins}users: [hunter2]\nntp: {enabled: true}`, 'uses users, ntp'],
    [
      `## template: jinja\n${joins}  - echo {{ ds.meta_data.region }} hunter2`,
      'line 4: slipway cannot render the Jinja expression ds.meta_data.region',
    ],
    [
      `${joins}write_files: [{path: /a, encoding: b64, content: "hunter2!"}]`,
      'write_files[0] of The data is not base64',
    ],
    [`${joins}write_files: [{path: /a, encoding: gzip, content: hunter2}]`, 'is not gzip'],
    [`${joins}write_files: [{path: /a, owner: "--from=hunter2"}]`, 'write_files.0.owner'],
    [`${joins}  - {hunter2: x}`, 'runcmd.1'],
    [`${joins}  - "hunter2`, 'not valid YAML'],
    ['runcmd: [echo hunter2]', 'neither kubeadm join nor kubeadm init'],
    ['{"ignition": {"version": "hunter2"}}', 'is Ignition'],
    ['', 'not a cloud-config document'],
  ] as const)('%j is refused by its cause, with no value quoted', ([text, cause]) => {
    expect(() => parse(text)).toThrow(cause);
    expect(() => parse(text)).not.toThrow('hunter2');
  });
});

describe('a join', () => {
  const token = 'abcdef.0123456789abcdef';

  test.for<[string | string[], string | undefined]>([
    [`kubeadm join 192.0.2.1:6443 --token ${token} --discovery-token-ca-cert-hash sha256:0000`, 'abcdef'],
    [`kubeadm join x --token="${token}"`, 'abcdef'],
    [`kubeadm join x --token zzzzzz.0123456789abcdef --discovery-token ${token}`, 'abcdef'],
    [`# kubeadm join x --token zzzzzz.0123456789abcdef\nkubeadm join x \\\n  --token \\\n  ${token}`, 'abcdef'],
    [['kubeadm', 'join', 'x', `--discovery-token=${token}`], 'abcdef'],
    [['kubeadm', 'join', 'x', '--token', token], 'abcdef'],
    ['kubeadm join x --token $TOKEN', undefined],
    [`kubeadm init --token ${token}`, undefined],
  ])('by %j has the token ID %s', ([command, id]) => {
    expect(tokenIdOf(parseCloudConfig(Buffer.from(toYaml({ runcmd: [command] })), 'n1', 'The data'))).toBe(id);
  });

  const closing = '\nTo see the stack trace of this error execute with --v=5 or higher\n';
  const badHash = `error execution phase preflight: couldn't validate the identity of the API Server: invalid discovery token CA certificate hash: invalid hash "sha256:0000", expected a 32 byte SHA-256 hash, found 2 bytes`;

  test.for([
    [`error: ${badHash}${closing}`, badHash],
    [`${badHash}\nmain.main\n\tkubeadm.go:25`, badHash],
    [`error: unknown flag: --bogus${closing}`, 'unknown flag: --bogus'],
    [`error: token: Invalid value: "abcdef.012X": it is invalid${closing}`, 'token: Invalid value: "…": it is invalid'],
    [`cannot use ${token} or ${'0f'.repeat(32)}${closing}`, 'cannot use … or …'],
    ['error: hunter2, says another program', 'exit code 1'],
  ])("that ends in %j is reported by kubeadm's own words, without secrets", ([output, cause]) => {
    const steps = [{ attempt: 1, boot: 'b', label: JOIN_LABEL, id: 'kubeadm', code: 1 }];
    const log = `error execution phase earlier\n${JOIN_BEGINS}\n[preflight] Running pre-flight checks\n${output}`;

    expect(joinFailure({ steps, code: 1, log, logPath: '/log', where: 'n1' }).facts.message).toBe(
      `kubeadm failed on n1: ${cause}`,
    );
  });
});

describe('downloads', () => {
  const china = 'https://kubernetes-release.pek3b.qingstor.com';
  const override = { id: 'kubelet', arch: 'arm64', version: 'v1.34.3' };

  test.for([
    ['kubelet', {}, 'https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet'],
    ['kubelet', { zone: 'cn' }, `${china}/release/v1.34.3/bin/linux/arm64/kubelet`],
    ['crictl', { zone: 'cn' }, `${china}/cri-tools/releases/download/v1.29.0/crictl-v1.29.0-linux-arm64.tar.gz`],
    [
      'kubelet',
      { zone: 'cn', host: 'http://m:81/x' },
      'http://m:81/kubernetes-release/release/v1.34.3/bin/linux/arm64/kubelet',
    ],
    ['kubelet', { host: 'http://m', overrides: [{ ...override, path: '/k' }] }, 'http://m/k'],
    ['kubelet', { overrides: [{ ...override, path: '/k', url: 'http://u/x' }] }, 'http://u/x'],
    [
      'kubelet',
      { overrides: [{ ...override, arch: 'amd64', url: 'http://u/x' }] },
      'https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet',
    ],
    [
      'runc',
      { overrides: [{ ...override, id: 'runc', version: 'v1.2.0' }] },
      'https://github.com/opencontainers/runc/releases/download/v1.2.0/runc.arm64',
    ],
  ] as const)('%s with %j', ([id, component, url]) => {
    expect(componentDownload(id, specWith({ component }), 'arm64').url).toBe(url);
  });

  test("the checksum is the override's value, then its path, then the publisher's file", () => {
    const checksumWith = (checksum: object) =>
      componentDownload(
        'kubelet',
        specWith({ component: { overrides: [{ ...override, url: 'http://u/d/k', checksum }] } }),
        'arm64',
      ).checksum;
    expect(checksumWith({ value: 'AB'.repeat(32), path: 'sums' })).toEqual({ sha256: 'ab'.repeat(32) });
    expect(checksumWith({ value: '', path: 'sums' })).toEqual({ url: 'http://u/d/sums' });
    expect(checksumWith({})).toEqual({ url: 'http://u/d/k.sha256' });
    expect(() => checksumWith({ path: 'file:///etc/passwd' })).toThrow('no HTTP URL');
    expect(isoDownload('auto', { id: 'ubuntu', version: '22.04' }, specWith().component, 'amd64')).toMatchObject({
      url: expect.stringMatching(/v2\.2\.2\/ubuntu-22\.04-debs-amd64\.iso$/),
      checksum: { url: expect.stringMatching(/v2\.2\.2\/ubuntu-22\.04-debs\.iso\.sha256sum\.txt$/) },
    });
  });

  test('checksum files are read in their bare, GNU and BSD forms', () => {
    const [a, b] = ['a'.repeat(64), 'b'.repeat(64)];
    for (const text of [b, `${a}  x\r\n${b} *./f\r\n`, `Hash: SHA256\n\nSHA256 (x) = ${a}\nSHA256 (f) = ${b}`]) {
      expect(checksumIn(text, 'f')).toBe(b);
    }
    for (const text of ['<html>', `${a}  x\n${b}  y`]) expect(checksumIn(text, 'f')).toBeUndefined();
  });
});

describe("the host's own files", () => {
  test('an edit can be repeated, and taken back byte for byte', () => {
    const line = fc.oneof(
      fc.constantFrom('127.0.1.1 old', '/swap none swap sw 0 0', '# a b swap', '\xe9\r', ''),
      fc.string(),
    );
    const edits = [fstabWithoutSwap, (text: string) => hostsFileFor(text, specWith())];
    fc.assert(
      fc.property(fc.array(line), fc.constantFrom(...edits), (lines, edit) => {
        const text = lines.join('\n');
        expect(edit(edit(text))).toBe(edit(text));
        expect(withoutOurEdits(edit(text))).toBe(text);
      }),
      seeded,
    );
  });

  test('no limit is lowered, and no reserved port freed', () => {
    expect(wantedSysctls({ 'kernel.pid_max': '4194304', 'net.ipv4.ip_local_reserved_ports': '80' })).toMatchObject({
      'kernel.pid_max': '4194304',
      'vm.max_map_count': '262144',
      'net.ipv4.ip_local_reserved_ports': '80,30000-32767',
    });
  });
});

describe('conditions', () => {
  const problem = { type: 'problem', problem: { kind: 'fault', reason: 'X', message: 'broken' } } as const;
  const after = (...events: any[]) =>
    events.reduce((status, event, at) => statusAfter(status, event, false, `t${at}`), {});

  test('Ready is not True while only the packages have failed', () => {
    expect(after({ type: 'progress', finished: ['os'] }, problem).conditions[0]).toMatchObject({
      type: 'Ready',
      status: 'False',
      reason: 'Pending',
      message: '1 of 4 completed',
    });
  });

  test('the step counter is hidden during deletion', () => {
    const { conditions } = after({ type: 'progress', finished: ['os', 'packages'] }, problem);
    expect(readyOf(conditions, false)).toMatchObject({
      severity: 'Error',
      reason: 'GetBinaryFailed',
      message: '1 of 4 completed',
    });
    expect(readyOf(conditions, true)).toMatchObject({ reason: 'GetBinaryFailed', message: 'broken' });
    expect(readyOf([], false)).toBeUndefined();
  });

  test("a retry that fails in the same way changes nothing, and others' conditions stay", () => {
    const theirs = { type: 'Theirs', status: 'True', lastTransitionTime: 'old' };
    const failed = statusAfter({ instanceState: 'bootstrapping', conditions: [theirs] }, problem, false, 'then');
    for (const event of [{ type: 'claiming' }, { type: 'progress', finished: [] }, problem] as any[]) {
      expect(statusAfter(failed, event, false, 'now')).toEqual(failed);
    }
    expect(failed.conditions).toContainEqual(theirs);
  });
});
