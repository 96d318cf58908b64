/** Takes backups. They pass through the worker or the command, and never through Temporal. */
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { parseDuration } from '../../api/duration.js';
import { keyOf, timestamp } from '../../api/kubernetes.js';
import { isProblem, waiting } from '../../api/problem.js';
import { isMember, sites, type Site } from '../../api/site/index.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { openLoopback } from '../../clients/ssh/https.js';
import type { Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { RECORD } from '../host/record.js';
import type { HostStep } from '../site/machine/checks.js';
import { listMachines, requireTurn } from '../site/machine/record.js';
import { outcomeOfMachine, phaseOf, siteOf } from '../site/machine/state.js';
import { refOfSite } from '../site/object.js';
import { checked, type BackupHeader } from './backup-file.js';
import { listMembers, onHost, visit, type Reach } from './hosts.js';
import { loginTo, readFounding, readKeys } from './keys.js';
import { ETCD_PORT } from './settings.js';

/** Under the host's record, so that no key stays on a host that is released. */
const BACKUPS = `${RECORD}/backups`;
const LIMIT_SEC = 3600;

const snapshotLine = z.object({ result: z.object({ blob: z.string() }).optional() });

/** The bytes of a backup of this member. It throws at its end unless they are whole. */
async function* backupOf(kube: Kube, machine: SiteMachine, session: Session): AsyncGenerator<Buffer> {
  const site = siteOf(machine);
  const request = {
    port: ETCD_PORT,
    path: '/v3/maintenance/snapshot',
    body: {},
    tls: await loginTo(kube, site, 'etcd'),
  };
  const { cluster = '', version = '', settings = {} } = await readFounding(kube, site);
  const header: BackupHeader = {
    slipwayBackup: 1,
    site: keyOf(site),
    taken: timestamp(),
    cluster,
    version,
    settings,
    controlPlane: { ...machine.spec.controlPlane },
    keys: await readKeys(kube, site),
  };
  yield Buffer.from(`${JSON.stringify(header)}\n`);
  yield* checked(blobsOf(await openLoopback(session, request, LIMIT_SEC * 1000)));
}

async function* blobsOf(input: Readable): AsyncGenerator<Buffer> {
  for await (const line of createInterface({ input }))
    yield Buffer.from(snapshotLine.parse(JSON.parse(line)).result?.blob ?? '', 'base64');
}

/** Takes one for each `occasion`, and lets the oldest go. */
async function keepOnHost(
  kube: Kube,
  machine: SiteMachine,
  session: Session,
  occasion: string,
  keep = 8,
): Promise<void> {
  const partial = `${BACKUPS}/.${occasion}`;
  if ((await session.attempt(sh`ls ${BACKUPS}/*-${occasion}.backup`)).code === 0) return;
  const receive = sh`umask 077; mkdir -p ${BACKUPS}; rm -f ${BACKUPS}/.??*; cat >${partial} || { rm ${partial}; false; }`;
  await session.within(LIMIT_SEC).run('write the backup', receive, Readable.from(backupOf(kube, machine, session)));
  const name = `${timestamp().replace(/[-:]/g, '')}-${occasion}.backup`;
  const script = sh`cd ${BACKUPS}; sync ${partial}; mv ${partial} ${name}; ls -r *.backup | tail -n +${keep + 1} | xargs -r rm`;
  await session.within(LIMIT_SEC).run('keep the backup', script);
}

export function backUpMember(step: HostStep): Promise<void> {
  return onHost(step, ({ machine, session }) => {
    requireTurn(machine);
    const { operation, controlPlane } = machine.spec;
    return keepOnHost(
      step.kube,
      machine,
      session,
      `upgrade-${hashOf(operation?.id, 6)}`,
      controlPlane.kubeadm?.backup?.keep,
    );
  });
}

/** Each member that answers keeps one of its own. */
export async function backUpIfDue(reach: Reach, site: Site): Promise<void> {
  const { every = '', keep } = site.spec.controlPlane?.kubeadm?.backup ?? {};
  const last = site.status?.lastBackup;
  const since = Date.parse(last ?? site.metadata.creationTimestamp ?? '');
  const isDue = Date.now() >= since + (parseDuration(every) || Infinity);
  if (last && !isDue) return;
  if (!isDue && isGrowing(site, await listMachines(reach.kube, refOfSite(site))))
    throw waiting('ControlPlanePending', 'The first backup waits until all members have joined');
  const occasion = `scheduled-${hashOf([site.metadata.uid, last], 6)}`;
  await onMembers(reach, site, 'all', (machine, session) => keepOnHost(reach.kube, machine, session, occasion, keep));
  await reach.kube.patch(sites, refOfSite(site), { status: { lastBackup: timestamp() } }, { subresource: 'status' });
}

/** A member that has failed is not waited for: the Site would hide its failure, and keep no backup of the others. */
function isGrowing({ spec }: Site, machines: SiteMachine[]): boolean {
  const members = machines.filter((machine) => isMember(machine.spec.machine));
  const joined = members.filter(({ status }) => status?.member?.version);
  const hasFailure = members.some((machine) => outcomeOfMachine(machine)?.state === 'Failed');
  return !hasFailure && joined.length < (spec.machines ?? []).filter(isMember).length;
}

/** From the first member that gives one, which needs no quorum. Returns that machine's name. */
export function takeBackup(
  reach: Reach,
  site: Site,
  save: (bytes: AsyncIterable<Buffer>) => Promise<void>,
): Promise<string> {
  return onMembers(reach, site, 'one', (machine, session) => save(backupOf(reach.kube, machine, session)));
}

/** Throws only if the work has failed on every member. Returns the name of one on which it has not. */
async function onMembers(
  reach: Reach,
  site: Site,
  how: 'one' | 'all',
  work: (machine: SiteMachine, session: Session) => Promise<void>,
): Promise<string> {
  const members = (await listMembers(reach.kube, refOfSite(site))).filter(
    (machine) => machine.status?.kubernetesVersion && phaseOf(machine) !== 'Cleaning',
  );
  let [done, cause] = ['', 'No control-plane machine has joined'];
  for (const machine of members) {
    try {
      await visit(reach, machine, (session) => work(machine, session));
      done = machine.spec.machine.name;
      if (how === 'one') break;
    } catch (error) {
      if (!isProblem(error)) throw error;
      cause = error.facts.message;
    }
  }
  if (done) return done;
  throw waiting('BackupFailed', `No member gives a backup. ${cause}`, { fix: 'Check the control-plane hosts.' });
}
