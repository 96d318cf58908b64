import { execFileSync } from 'node:child_process';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readinessOf } from '../../activities/host/kube-node.js';
import { pods } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { ref } from '../site/sites.js';
import { ID, labFor, UP_STAGES } from './lab.js';

test(
  '`slipway up` takes four blank hosts to three control planes and a worker, while it is killed',
  { timeout: 1_800_000 },
  async (context) => {
    const lab = await labFor(context, ['cp-1', 'cp-2', 'cp-3', 'worker-1']);
    const { code, kills, output } = await lab.underFire(() => lab.startUp(), UP_STAGES);
    expect([code, kills], output).toEqual([0, UP_STAGES.length]);

    const cluster = await lab.cluster();
    expect((await cluster.list(nodes)).map(readinessOf)).toEqual(['True', 'True', 'True', 'True']);
    await expect
      .poll(() => cluster.get(pods, ref('hello')))
      .toMatchObject({ spec: { nodeName: 'worker-1' }, status: { phase: 'Running' } });
    for (const name of ['cp-1', 'cp-2', 'cp-3']) expect(await lab.voters(name)).toEqual(['cp-1', 'cp-2', 'cp-3']);
    const inits = Object.values(lab.guests).map((guest) =>
      guest.sh('cat /var/lib/slipway/jobs/*/log | grep -c "^.init. Using" || :'),
    );
    expect((await Promise.all(inits)).toSorted()).toEqual(['0', '0', '0', '1']);

    const { stdout: shortLived } = await lab.cli('kubeconfig', ID, '--ttl', '1h');
    expect(await (await lab.cluster(shortLived)).list(nodes)).toHaveLength(4);
    const status = await lab.cli('status', ID, '--json');
    expect(JSON.parse(status.stdout)).toMatchObject({ state: 'Ready' });
    expect((await stat(lab.state)).mode & 0o777).toBe(0o700);

    // Temporal's database holds every history, with its payloads as they are.
    const files = execFileSync('find', [join(lab.state, 'temporal'), '-type', 'f'], { encoding: 'utf8' })
      .trim()
      .split('\n');
    const recorded = [
      output,
      status.stdout,
      ...(await Promise.all([...files, join(lab.state, 'worker.log')].map((file) => readFile(file, 'latin1')))),
    ].join();
    expect(recorded).toContain('startMember');
    expect(recorded).not.toMatch(/PRIVATE KEY|UFJJVkFURSBLRVk|client-key-data|token"?: ?"?[a-z0-9]{6}\.[a-z0-9]{16}/);
    expect(recorded).not.toContain((await lab.guests['cp-1']!.sh('cat /etc/kubernetes/pki/ca.key')).split('\n')[2]);
  },
);
