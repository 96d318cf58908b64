import { keyIdentity } from '../../api/powervs/input.js';
import type { Changes, DestroyInput, ProvisionInput } from '../../api/powervs/index.js';
import { blocked } from '../../api/problem.js';
import { converge, type Work } from './converge.js';
import { findWorkspace } from './lookup.js';
import { namesOf } from './names.js';

export function ensureKey(work: Work<ProvisionInput>, workspaceCRN: string): Promise<Changes> {
  const { cloud, input } = work;
  const key = { name: namesOf(input).key, sshKey: input.sshKey.trim() };
  return converge(work, async () => {
    const existing = await cloud.keys.find(workspaceCRN, key.name);
    if (!existing)
      return { writes: [{ says: `create the SSH key ${key.name}`, send: () => cloud.keys.create(workspaceCRN, key) }] };
    if (keyIdentity(existing.sshKey) === keyIdentity(key.sshKey)) return { writes: [] };
    throw blocked('KeyConflict', `The account already has an SSH key ${key.name}, and it is not the one in sshKey`, {
      fix: 'Delete that key in IBM Cloud if nothing uses it, or set sshKey to it; then run the command again.',
    });
  });
}

export async function removeKey(work: Work<DestroyInput>): Promise<Changes> {
  const { cloud, input } = work;
  const name = namesOf(input).key;
  const workspace = await findWorkspace(work);
  if (!workspace) {
    return {
      writes: [],
      left: [`the SSH key ${name}, if it exists: the cluster's workspace was not found, so delete it from another one`],
    };
  }
  return converge(work, async () => {
    const existing = await cloud.keys.find(workspace.crn, name);
    if (!existing) return { writes: [] };
    if (input.sshKey && keyIdentity(existing.sshKey) !== keyIdentity(input.sshKey)) {
      return { writes: [], left: [`the SSH key ${name}: it is not the one in sshKey`] };
    }
    return { writes: [{ says: `delete the SSH key ${name}`, send: () => cloud.keys.delete(workspace.crn, name) }] };
  });
}
