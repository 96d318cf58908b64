/** Finds a cluster that the Site does not know, as when its state was lost, before a second one is started beside it. */
import { once } from 'node:events';
import { connect } from 'node:tls';
import { blocked, type Problem } from '../../api/problem.js';
import { siteOf } from '../site/machine/state.js';
import { parseEndpoint, portOf } from '../tenant/network.js';
import type { OnHost } from './hosts.js';
import { readKeyPair } from './keys.js';
import { hostIn } from './settings.js';

/** An address that nobody holds yet gives no refusal. */
const ANSWER_MS = 1500;

function otherCluster(message: string): Problem {
  return blocked('OtherCluster', message, {
    fix: 'Nothing of it was changed, and it may be well: reset no host for this. Use the state folder or the Secrets with which it was built, or a copy of them.',
  });
}

export async function refuseOtherKeys({ step, machine, session }: OnHost): Promise<void> {
  const { cert } = await readKeyPair(step.kube, siteOf(machine), 'ca');
  const found = await session.run('read the CA', 'cat /etc/kubernetes/pki/ca.crt');
  if (found.trim() !== cert.trim())
    throw otherCluster(`${session.where} is a member of a cluster whose keys this Site does not have`);
}

/** It only shakes hands, and sends no credential. */
export async function refuseTakenEndpoint({ member: { controlPlane } }: OnHost): Promise<void> {
  const { endpoint = '', dialAddress = endpoint } = controlPlane;
  const address = parseEndpoint(dialAddress, portOf(endpoint), 'The dial address');
  const socket = connect({ host: hostIn(address), port: Number(portOf(address)), rejectUnauthorized: false });
  const answers = await once(socket, 'secureConnect', { signal: AbortSignal.timeout(ANSWER_MS) }).catch(() => false);
  socket.destroy();
  if (answers) throw otherCluster(`A server answers at ${address} already, though this Site has started no cluster`);
}
