/** The steps on a host that has joined. Each opens one SSH connection, and can be run again. */
import type { HookName } from '../../api/node/host.js';
import type { HostNeeds, Staged } from '../../api/node/index.js';
import { blocked, fault } from '../../api/problem.js';
import { lastJobNumber } from '../../clients/ssh/jobs.js';
import { clean } from './clean.js';
import { runCommands } from './hooks.js';
import { downloadsFor } from './install.js';
import { rebootOnce } from './reboot.js';
import { readFacts } from './record.js';
import { connect, installing, type Step } from './step.js';
import { carryOut, stage } from './upgrade.js';

/** Proves that all that a join needs can be had, before the host is reset for one. */
export async function fetchDownloads(
  { source, downloader, host, signal, note }: Step,
  needs: HostNeeds,
): Promise<void> {
  const { spec, supplies } = await source.describe(host, signal);
  await supplies?.();
  for (const download of downloadsFor(spec, needs)) await downloader.prefetch(download, signal, note);
}

export function stageKubernetes(step: Step): Promise<Staged> {
  return installing(step, async (installation, { upgrade = { kubernetes: true } }) => {
    const restarts = await stage(installation, upgrade);
    await step.source.record(step.host, { type: 'staged' }, step.signal);
    return { restartsNothing: !restarts };
  });
}

export async function upgradeKubelet(step: Step): Promise<void> {
  await permit(step, 'upgrade');
  return installing(step, async (installation, { upgrade = { kubernetes: true } }) => {
    if (upgrade.settings) await step.source.record(step.host, { type: 'upgrading' }, step.signal);
    await carryOut(installation, upgrade);
  });
}

export async function runHook(step: Step, name: HookName): Promise<void> {
  const hook = await step.source.hook?.(step.host, name, step.signal);
  if (!hook) return;
  await connect(step, hook, async (session) => {
    const { claim, marks } = await readFacts(session);
    const isOurs = claim?.id === hook.owner.id;
    // A cleaning that has begun takes the record of the hooks with it.
    if (name === 'beforeClean' && (!isOurs || marks.length === 0 || (await lastJobNumber(session, 'clean')) > 0))
      return;
    if (!isOurs) throw fault('Superseded', `${session.where} has lost its claim, so the work begins again`);
    if (name !== 'beforeJoin' || !marks.includes('joined')) await runCommands(session, hook);
  });
}

export async function rebootHost(step: Step, id: string): Promise<void> {
  await permit(step, 'reboot');
  const description = await step.source.describe(step.host, step.signal);
  await connect(step, description, async (session) => {
    // One that runs from memory comes back without an owner.
    if ((await readFacts(session)).claim?.id === description.owner.id) await rebootOnce(session, id);
  });
}

export async function cleanHost(step: Step): Promise<void> {
  const { source, host, signal } = step;
  await source.record(host, { type: 'cleaning' }, signal);
  const access = await source.access(host, signal);
  if (access) {
    await connect(step, access, async (session) => {
      const facts = await readFacts(session);
      const isOurs = facts.claim ? facts.claim.id === access.owner.id : access.adopted;
      if (isOurs) await clean(session, access);
    });
  }
  await source.record(host, { type: 'released' }, signal);
}

/** Whoever can schedule a step must get no more from it than the stored objects ask for. */
async function permit({ source, host, signal }: Step, action: 'upgrade' | 'reboot'): Promise<void> {
  if (!source.permit) throw blocked('Unsupported', `This kind of host has no ${action}`);
  await source.permit(host, action, signal);
}
