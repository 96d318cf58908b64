/** Which machines may start, within the rollout's limits. */
import { isProblem } from '../../api/problem.js';
import type { SiteSpec } from '../../api/site/index.js';
import { nameOfAddress } from '../../clients/ssh/connect.js';
import { fingerprint } from '../../clients/ssh/host-keys.js';
import { sshAddressOf } from './machine-source.js';
import { atWork, type Standing } from './machine.js';
import type { MachineRecord } from './records.js';

/** The key that a host shows, and whether it is trusted; undefined if it does not answer. It sends no credential. */
export type Probe = (record: MachineRecord) => Promise<{ key: string; trusted: boolean } | undefined>;

const probesAtOnce = 50;

/** Gives the free places to machines that wait for one, in the Site's order. Says whether the rollout is halted. */
export async function admit(
  standings: Map<string, Standing>,
  rollout: SiteSpec['rollout'],
  id: string,
  probe: Probe,
): Promise<boolean> {
  const all = [...standings.values()];
  const failed = all.filter(({ row }) => row.state === 'Failed').length;
  const halted = failed > rollout.maxFailed;
  let free = rollout.maxParallel - all.filter(({ busy }) => busy).length;
  const line = [...standings].flatMap(([name, standing]) =>
    standing.next ? [{ name, standing, ...standing.next }] : [],
  );

  if (halted) {
    const row = {
      state: 'Pending',
      reason: 'RolloutHalted',
      message: `${failed} machines have failed, and maxFailed is ${rollout.maxFailed}`,
    } as const;
    for (const { name, standing } of line)
      if (standing.row.reason === 'Queued') standings.set(name, { ...standing, row });
    return true;
  }
  // The first look is at no more hosts than there are places, as they usually all answer.
  for (let size = free; free > 0 && line.length > 0; size = probesAtOnce) {
    const batch = line.splice(0, size);
    const obstacles = await Promise.all(
      batch.map(async (each) => (each.probe ? obstacleOf(each.record, id, probe) : undefined)),
    );
    for (const [index, { name, standing, record }] of batch.entries()) {
      const obstacle = obstacles[index];
      if (obstacle) standings.set(name, { row: { version: standing.row.version, ...obstacle } });
      else if (free-- > 0) standings.set(name, atWork(record, { write: record }));
    }
  }
  return false;
}

async function obstacleOf(record: MachineRecord, id: string, probe: Probe): Promise<Standing['row'] | undefined> {
  const { machine } = record.order;
  const where = nameOfAddress(sshAddressOf(machine));
  try {
    const answer = await probe(record);
    if (answer?.trusted) return undefined;
    if (!answer) {
      const fix = machine.boot
        ? `Power on the Server ${machine.boot.server}: slipway does not.`
        : 'Start the host, or correct its address.';
      return {
        state: 'Waiting',
        reason: record.facts.claimed ? 'HostDown' : 'HostNotAnswering',
        message: `${where} does not answer on SSH`,
        fix,
      };
    }
    return {
      state: 'Waiting',
      reason: 'HostKeyUnapproved',
      message: `${where} shows a host key that is not trusted, ${fingerprint(answer.key)}`,
      fix: `Check it, then run \`slipway approve ${id} ${machine.name}\`, or put it under knownHosts in Secret ${machine.ssh.secret}.`,
      offeredHostKey: answer.key,
    };
  } catch (error) {
    // One machine's Secret is no reason to stop the others.
    if (!isProblem(error) || error.facts.kind === 'fault') throw error;
    return { ...error.facts, state: 'Waiting' };
  }
}
