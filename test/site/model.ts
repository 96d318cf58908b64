/** A fleet in memory, for the planner alone. Its machines take one step of their runbooks at a time, when told to. */
import { statusAfter } from '../../activities/site/machine/source.js';
import { ending, entering, hasBegun, outcomeOfMachine, phaseOf, telling } from '../../activities/site/machine/state.js';
import { planSite } from '../../activities/site/plan/planner.js';
import type { SiteView } from '../../activities/site/plan/view.js';
import { outcomeOf } from '../../api/outcome.js';
import { blocked, waiting } from '../../api/problem.js';
import { retryAnnotation } from '../../api/site/index.js';
import { machineAnnotations, stagedReason, type SiteMachine } from '../../api/site/machine.js';

export const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];

export function fleet(rollout: object) {
  const wanted = new Set(NAMES.slice(0, 4));
  const machines = new Map<string, SiteMachine>();
  const nodes = new Map<string, { version: string; ready: boolean; cordoned: boolean }>();
  const [off, broken] = [new Set<string>(), new Set<string>()];
  const state = { patch: 0, syncs: 0, generation: 1, clock: 0 };
  /** `NAME TYPE` for each operation that has got past its checks. */
  const done: string[] = [];

  function view(): SiteView {
    const kubernetesVersion = `v1.34.${state.patch}`;
    const entries = NAMES.filter((name) => wanted.has(name)).map((name) => ({
      name,
      ssh: { address: name, secret: 'ssh' },
    }));
    const metadata = {
      name: 'site',
      generation: state.generation,
      annotations: { [retryAnnotation]: `${state.syncs}` },
    };
    const listed = [...nodes].map(([name, { version, ready, cordoned }]) => {
      const status = {
        conditions: [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }],
        nodeInfo: { kubeletVersion: version },
      };
      return [name, { spec: { unschedulable: cordoned }, status }] as const;
    });
    return {
      site: { metadata, spec: { controlPlane: {}, kubernetesVersion, machines: entries, rollout } } as any,
      machines: [...machines.values()],
      unreadable: new Map(),
      boots: new Map(),
      secrets: new Map(),
      cluster: { id: 'cluster', kubernetesVersion, nodes: new Map(listed) as any },
      now: new Date(++state.clock).toISOString(),
    };
  }

  function round() {
    const plan = planSite(view());
    for (const { name, spec, machine, progress, request } of plan.machines) {
      if (machine && !request) delete machine.metadata.annotations![machineAnnotations.request];
      if (spec)
        machines.set(name, {
          metadata: { name, annotations: {} },
          ...machine,
          spec: JSON.parse(JSON.stringify(spec)),
        } as SiteMachine);
      if (progress === 'removed') machines.delete(name);
    }
    return plan;
  }

  function step(name: string) {
    const machine = machines.get(name);
    const operation = machine?.spec.operation;
    if (!machine || !operation || ['Ready', 'Failed'].includes(outcomeOfMachine(machine)?.state ?? '')) return;
    const set = (status: object) => void (machine.status = { ...machine.status, ...status });
    const fail = (problem: { facts: any }) => set(telling(outcomeOf(problem.facts, ''), machine));
    const [phase, node, version] = [phaseOf(machine), nodes.get(name), machine.spec.kubernetesVersion];
    const finish = () => {
      if (node) node.cordoned = false;
      set({ ...ending('Running', 'Done', machine), kubernetesVersion: node?.version });
    };

    if (operation.cancelled) return finish();
    if (off.has(name) && !operation.abandon && (machine.status?.host || operation.type !== 'Remove'))
      return fail(waiting('HostDown', 'off'));
    if (!hasBegun(machine)) {
      if (!operation.turn) return fail(waiting(stagedReason, 'staged'));
      if (phase === 'Running') {
        if (node) node.cordoned = true;
        return set(entering('Draining', machine));
      }
      done.push(`${name} ${operation.type}`);
      if (operation.type === 'Join')
        return set({ ...statusAfter({ type: 'claiming' }, machine), ...entering('Joining', machine) });
      const next = ({ Upgrade: 'Upgrading', Reboot: 'Rebooting' } as const)[operation.type as string] ?? 'Cleaning';
      return set({ ...entering(next, machine), begun: operation.id });
    }
    if (phase === 'Cleaning') {
      nodes.delete(name);
      return set(statusAfter({ type: 'released' }, machine));
    }
    if (broken.has(name)) return fail(blocked('Broken', 'broken'));
    if (phase === 'Returning') return finish();
    if (phase === 'Joining') set({ host: machine.spec.machine, kubernetesVersion: version });
    nodes.set(name, {
      version: phase === 'Rebooting' ? node!.version : version,
      ready: true,
      cordoned: phase !== 'Joining',
    });
    return set(entering('Returning', machine));
  }

  function ask(name: string, request: object) {
    const machine = machines.get(name);
    if (!machine || phaseOf(machine) === 'Pending') return;
    machine.metadata.annotations![machineAnnotations.request] = JSON.stringify({ id: `r${++state.clock}`, ...request });
  }

  const toggle = (set: Set<string>, name: string) => set.delete(name) || set.add(name);
  const actions = {
    step,
    edit: (name: string) => (toggle(wanted, name), state.generation++),
    version: () => (state.patch++, state.generation++),
    approve: (name: string) => wanted.has(name) || ask(name, { type: 'Remove' }),
    replace: (name: string) => wanted.has(name) && ask(name, { type: 'Replace' }),
    upgrade: (name: string) => wanted.has(name) && ask(name, { type: 'Upgrade' }),
    reboot: (name: string) => wanted.has(name) && ask(name, { type: 'Reboot' }),
    cancel: (name: string) => ask(name, { type: 'Cancel', generation: state.generation }),
    sync: () => state.syncs++,
    power: (name: string) => toggle(off, name),
    break: (name: string) => toggle(broken, name),
    crash: (name: string) => nodes.has(name) && (nodes.get(name)!.ready = false),
  };

  return {
    wanted,
    machines,
    nodes,
    done,
    view,
    round,
    actions,
    mend() {
      off.clear();
      broken.clear();
      for (const node of nodes.values()) node.ready = true;
      state.syncs++;
    },
    /** Plans and steps until nothing changes, and gives the last plan. */
    settle() {
      for (let rounds = 0; rounds < 200; rounds++) {
        const plan = round();
        if (plan.machines.every(({ progress, spec }) => progress === 'idle' && !spec)) return plan;
        NAMES.forEach(step);
      }
      throw new Error(`It does not settle: ${JSON.stringify(round().machines, null, 1)}`);
    },
  };
}
