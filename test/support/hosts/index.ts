import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { makeCredentials } from './accounts.js';
import { startControlPlane } from './control-plane.js';
import { startDownloadServer } from './downloads.js';
import { startGuest, type Guest } from './guest.js';
import { startNetwork } from './network.js';

export { ENDPOINT, GUEST_KUBELET } from './control-plane.js';
export type { Guest } from './guest.js';
export { whyNoHosts } from './root.js';

export type Lab = Awaited<ReturnType<typeof startLab>>;

/** Makes a Node Ready when it is put in /etc/cni/net.d. */
export const BRIDGE_NETWORK = JSON.stringify({
  cniVersion: '0.4.0',
  name: 'test',
  plugins: [{ type: 'bridge', bridge: 'cni0', isGateway: true, ipam: { type: 'host-local', subnet: '10.244.0.0/24' } }],
});

/** A network with a bare control plane, a mirror, and blank hosts on demand. All hosts take the same credentials. */
export async function startLab() {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-lab-'));
  const network = await startNetwork();
  const [controlPlane, downloads, credentials] = await Promise.all([
    startControlPlane(network),
    startDownloadServer(),
    makeCredentials(dir),
  ]);
  const guests: Guest[] = [];
  return {
    dir,
    network,
    controlPlane,
    downloads,
    credentials,
    async addHost() {
      const guest = await startGuest(network, credentials);
      guests.push(guest);
      return guest;
    },
    async stop() {
      await Promise.all(guests.map((guest) => guest.stop()));
      await Promise.all([controlPlane.stop(), downloads.stop(), network.stop()]);
      await rm(dir, { recursive: true, force: true });
    },
  };
}
