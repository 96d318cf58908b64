/** The library and the commands that kubectl's users expect, over Sites whose hosts are SIMULATED. */
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { wakeSite } from '../../activities/site/object.js';
import { secrets } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { movedToAnnotation, pausedAnnotation } from '../../api/outcome.js';
import { sites } from '../../api/site/index.js';
import { parseYaml } from '../../clients/yaml.js';
import { freePort } from '../../sandbox/ports.js';
import { startSimulation, type Simulation } from '../site/simulated.js';
import { fileOf, ref, secret, siteManifest } from '../site/sites.js';
import { CLI, eventually, spawnCli } from '../support/stack.js';

let world: Simulation;
beforeAll(async () => {
  world = await startSimulation();
});
afterAll(() => world?.stop());

const run = (program: string, args: string[], env = {}) =>
  promisify(execFile)(program, args, { env: { ...world.stack.env, ...env } }).then(({ stdout }) => stdout);
const cli = (line: string, ...manifests: object[]) => world.stack.cli(line.split(' '), { input: fileOf(...manifests) });

describe.concurrent('with simulated hosts', { timeout: 400_000 }, () => {
  test('a program that uses only the library creates, follows, upgrades and deletes a Site', async ({ expect }) => {
    const file = join(world.stack.dir, 'inventory.json');
    const given = JSON.parse(readFileSync('examples/site/inventory.json', 'utf8'));
    const hosts = given.hosts.map((host: any) => ({ ...host, address: `${host.name}.invalid` }));
    const program = (kubernetesVersion: string, ...flags: string[]) => {
      const here = { kubeconfigSecret: 'admin', sshSecret: 'ssh', mirror: world.mirror.url };
      writeFileSync(file, JSON.stringify({ ...given, ...here, hosts, kubernetesVersion }));
      return run(process.execPath, ['dist/examples/site/from-inventory.js', file, ...flags]);
    };
    const node = () => world.stack.kube.get(nodes, { name: 'gpu-1' });

    expect(await program('v1.33.1')).toMatch(/^\+kind: Site$[^]*^Working: [^]*^Ready: /m);
    expect((await node())!.spec!.taints).toContainEqual({ key: 'gpu', effect: 'NoSchedule' });
    expect(await program('v1.34.1')).toMatch(/^\+ {2}kubernetesVersion: v1.34.1$[^]*gpu-1: to be upgraded/m);
    expect((await node())!.status!.nodeInfo!.kubeletVersion).toBe('v1.34.1');
    expect(await program('v1.34.1', '--delete')).toBe('Deleted: Site default/edge\n');
    expect(await node()).toBeUndefined();
    for (const { name } of hosts) expect(world.host(name)).toMatchObject({ joins: 1, upgrades: 1, cleans: 1 });
  });

  test('advice names the same servers, and warns of an even number of members', async ({ expect }) => {
    const members = ['m1', 'm2'].map((name) => world.machine(name, { role: 'control-plane' }));
    const controlPlane = { kubeadm: {}, endpoint: '192.0.2.10' };
    const site = siteManifest('left', { controlPlane, kubernetesVersion: 'v1.34.1', machines: members });
    await world.stack.apply({ ...site, metadata: { ...site.metadata, annotations: { [pausedAnnotation]: 'true' } } });
    const { kubeconfig } = world.stack.cluster;
    const { stdout } = await cli(`status site/left --kubeconfig ${kubeconfig}`);
    expect(stdout).toContain(`\`slipway resume site/default/left --kubeconfig ${kubeconfig}\``);
    expect(stdout).toContain('2 control-plane machines survive no more failures than 1');

    const note = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'note' },
      data: { run: 'Use `slipway sync`' },
    };
    expect((await cli(`diff -f - --kubeconfig ${kubeconfig}`, note)).stdout).toContain('Use `slipway sync`');

    const annotations = { [movedToAnnotation]: 'https://192.0.2.1' };
    await world.stack.kube.patch(sites, ref('left'), { metadata: { annotations } });
    expect((await cli('status site/left')).stdout).not.toContain('slipway resume');
    expect(await cli('resume site/left')).toMatchObject({ code: 1, stderr: expect.stringContaining('has moved to') });
    // A restore into a new state folder wakes its Site before that is applied.
    await expect(wakeSite(world.stack.kube, ref('absent'))).resolves.toBeUndefined();
  });

  test('diff, wait, --watch and delete follow a Site from its file to its end', async ({ expect }) => {
    const site = (spec = {}) =>
      siteManifest('life', {
        controlPlane: { kubeconfigSecret: { name: 'admin' } },
        hosts: { component: { host: world.mirror.url } },
        machines: [{ name: 'life1', ssh: { address: 'life1.invalid', secret: 'life' } }],
        deletionPolicy: 'Delete',
        ...spec,
      });
    const login = secret('life', { password: 'first-word' });
    const all = spawnCli(['status', '--watch'], world.stack.env);
    world.host('life1').held = true;
    await world.stack.slipway.apply([login, site()]);
    expect(await cli('wait site/life --timeout 1s')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Timed out/),
    });
    world.host('life1').held = false;
    expect(await cli('wait site/life --for=condition=Ready')).toMatchObject({
      code: 0,
      stdout: 'site/default/life condition met\n',
    });

    expect(await cli('diff -f -', login, site())).toEqual({ code: 0, stdout: '', stderr: '' });
    const { code, stdout, stderr } = await cli(
      'diff -f -',
      secret('life', { password: 'next-word' }),
      site({ machines: [] }),
    );
    expect(code).toBe(1);
    expect(stdout).toMatch(
      /^- {2}password: '\*\*\* \(before\)'\n\+ {2}password: '\*\*\* \(after\)'$[^]*^-.* name: life1$/m,
    );
    expect(stderr).toContain('machine life1: drain and remove');
    expect(await cli('diff -f -', site({ machines: [{ name: 'life1', ssh: { adress: 'a' } }] }))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('Did you mean address?'),
    });
    expect((await cli('diff -f -', site({ machines: [world.machine('life1', { role: 'master' })] }))).stderr).toMatch(
      /is invalid: spec\.machines\[0]\.role: Unsupported value: "master": supported values: "worker", "control-plane"\. Correct/,
    );

    // The Secret comes first in the file, and is needed to clean the host.
    expect(await cli('delete -f -', login, site())).toMatchObject({
      code: 0,
      stdout: 'Site default/life deleted\nSecret default/life deleted\n',
    });
    expect([world.host('life1').cleans, await world.stack.kube.get(secrets, ref('life'))]).toEqual([1, undefined]);
    await expect(world.stack.slipway.delete('site/default/life')).rejects.toThrow('There is no Site');
    expect(await world.stack.slipway.delete(site(), { ignoreNotFound: true })).toEqual([]);
    await eventually(() => expect(all.output()).toMatch(/life +Ready[^]*life +Deleted/));
    all.child.kill('SIGINT');
    expect((await all.ended).code).toBe(130);
  });

  test('a failure ends the wait, and logs and a bundle say why without a secret', async ({ expect }) => {
    // The command reaches hosts by real SSH, and finds this port closed.
    const ssh = { address: '127.0.0.1', port: await freePort(), secret: 'sad' };
    world.alias(ssh.address, 'sad1');
    world.host('sad1').broken = true;
    await world.stack.apply(secret('sad', { password: 'open-sesame' }));
    const files = [{ path: '/etc/motd', content: 'private-words' }];
    const site = world.site('sad', { hosts: { component: { host: world.mirror.url }, files } });
    const applied = await site.apply([
      { name: 'sad1', ssh, internalAddress: '10.0.0.9', labels: { a: 'open-sesame' } },
    ]);
    expect(applied).toMatchObject({ code: 1, stderr: expect.stringMatching(/Next: slipway logs \S+sad sad1\n$/) });
    const lines = applied.stderr.split('\n');
    expect(lines).toEqual([...new Set(lines)]);
    await expect(world.stack.slipway.wait(site.id)).rejects.toThrow(/sad1/);

    expect(await site.cli('logs', 'sad1')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/Z {2}Join the cluster: failed \(.*\): .*\n[^]*provisionNode failed/),
      stderr: expect.stringContaining(`host: 127.0.0.1:${ssh.port}`),
    });
    await expect(world.stack.slipway.logs(site.id, { machine: 'sda1' })).rejects.toThrow('Did you mean sad1?');
    const file = join(world.stack.dir, 'sad.tar.gz');
    expect(await site.cli('support-bundle', file)).toMatchObject({ code: 0 });
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(await run('tar', ['-tzf', file])).toMatch(/machines\/sad1\/steps.log\n[^]*missing.txt\n[^]*versions.yaml/);
    const content = await run('tar', ['-xzOf', file]);
    expect(content).toContain('/etc/motd');
    expect(content).not.toMatch(/open-sesame|private-words/);
  });

  test('-n, --context, -o and the shells find a Site, and a mistyped ID is answered', async ({ expect }) => {
    const { dir, env } = world.stack;
    const metadata = { name: 'quay', annotations: { 'slipway.dev/paused': 'true' } };
    const quay = { ...siteManifest('quay', {}), metadata };
    await world.stack.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'port' } });
    expect(await cli('-n port apply -f - --no-wait', quay)).toMatchObject({ code: 0, stdout: 'site/port/quay\n' });
    expect(await cli('apply -f - -n port', siteManifest('quay', {}))).toMatchObject({ code: 2 });
    expect((await cli('status -n port -o name')).stdout).toBe('site/port/quay\n');
    await expect(world.stack.slipway.wait('site/port/quay')).rejects.toThrow('slipway resume');
    await expect(world.stack.slipway.status('site/port/qauy')).rejects.toThrow('Did you mean site/port/quay?');
    expect((await cli('status quay')).stderr).toContain('Did you mean site/port/quay?');

    const config: any = parseYaml(readFileSync(env.KUBECONFIG!, 'utf8'), 'kubeconfig');
    config.contexts.push({ name: 'other', context: { ...config.contexts[0].context, namespace: 'port' } });
    writeFileSync(join(dir, 'two'), JSON.stringify(config));
    const { stdout } = await cli(`status site/quay --kubeconfig ${join(dir, 'two')} --context other -o=yaml`);
    expect(stdout).toMatch(/^id: site\/port\/quay\nstate: Paused$/m);
    expect((await cli('version')).stdout).toMatch(/^slipway: +0\.\d.*\nkubernetes: +v1\..*\ntemporal: +1\./);

    mkdirSync(join(dir, 'bin'));
    symlinkSync(CLI, join(dir, 'bin/slipway'));
    const shell = (program: string, script: string) =>
      run(program, ['-c', script], { PATH: `${join(dir, 'bin')}:${env.PATH}`, HOME: dir, XDG_CACHE_HOME: dir });
    const bash = (line: string) =>
      shell(
        'bash',
        `source <(slipway completion bash); COMP_LINE='${line}' COMP_POINT=${line.length} _slipway; echo "\${COMPREPLY[*]}"`,
      );
    expect(await bash('slipway logs --namespace=port ')).toBe('site/port/quay\n');
    expect(await bash('slipway status --wa')).toBe('--watch\n');
    expect(await shell('fish', 'slipway completion fish | source; complete -C "slipway wait site/p"')).toBe(
      'site/port/quay\n',
    );
    const tab = `zmodload zsh/zpty; zpty z zsh -f
      zpty -w z 'autoload compinit; compinit -uD; source <(slipway completion zsh)'
      zpty -w -n z $'slipway wait site/p\\t'; zpty -r z seen '*ort/quay*'; zpty -d z; print $seen`;
    expect(await shell('zsh', tab)).toContain('ort/quay');
  });
});
