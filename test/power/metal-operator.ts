/** A STAND-IN for metal-operator, which cannot be installed here. It does to real CRDs what that does for a ServerClaim. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ownerReferenceTo, refOf } from '../../api/kubernetes.js';
import { serverBootConfigurations, serverClaims, servers, type Server, type ServerClaim } from '../../api/pxe/index.js';
import type { Kube } from '../../clients/kubernetes/index.js';

export interface Switches {
  /** Each start is from the network. */
  on(server: Server): Promise<void>;
  off(server: Server): Promise<void>;
}

export function startMetalOperatorStandIn(kube: Kube, switches: Switches) {
  const report = (server: Server, status: object) =>
    kube.patch(servers, server.metadata, { status }, { subresource: 'status' });

  async function switchOff(server: Server) {
    if (server.status?.powerState !== 'On') return;
    await switches.off(server);
    await report(server, { powerState: 'Off' });
  }

  async function serve(claim: ServerClaim, server: Server) {
    const { spec = {}, status = {} } = server;
    if (!spec.serverClaimRef) {
      if (status.state !== 'Available' || status.powerState !== 'Off' || spec.unclaimable || spec.taints) return;
      await kube.patch(servers, server.metadata, { spec: { serverClaimRef: refOf(claim) } });
      await report(server, { state: 'Reserved' });
      await kube.patch(serverClaims, claim.metadata, { status: { phase: 'Bound' } }, { subresource: 'status' });
    } else if (spec.serverClaimRef.name !== claim.metadata.name) return;

    const { power, ...boot } = claim.spec;
    const { apiVersion, kind } = serverBootConfigurations;
    const metadata = { ...refOf(claim), ownerReferences: [ownerReferenceTo(claim)] };
    const configuration = await kube.apply(
      serverBootConfigurations,
      { apiVersion, kind, metadata, spec: boot },
      { manager: 'metal-operator-stand-in' },
    );
    if (power === 'Off') await switchOff(server);
    if (power === 'On' && status.powerState === 'Off' && configuration.status?.state === 'Ready') {
      await switches.on(server);
      await report(server, { powerState: 'On' });
    }
  }

  async function release(server: Server) {
    await switchOff(server);
    await kube.delete(serverBootConfigurations, server.spec!.serverClaimRef!);
    await kube.patch(servers, server.metadata, { spec: { serverClaimRef: null } });
    await report(server, { state: 'Available' });
  }

  let isRunning = true;
  const loop = (async () => {
    for (; isRunning; await sleep(300)) {
      const [all, claims] = [await kube.list(servers), await kube.list(serverClaims)];
      for (const server of all) {
        const holder = server.spec?.serverClaimRef?.name;
        if (holder && !claims.some(({ metadata }) => metadata.name === holder)) await release(server);
        else
          for (const claim of claims)
            if (claim.spec.serverRef?.name === server.metadata.name) await serve(claim, server);
      }
    }
  })();
  return {
    stop() {
      isRunning = false;
      return loop;
    },
  };
}
