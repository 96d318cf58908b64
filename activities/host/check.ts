/** The one look at a host before it is changed. */
import type { HostSpec } from '../../api/node/host.js';
import type { ProblemFacts } from '../../api/problem.js';
import type { Session } from '../../clients/ssh/session.js';
import { examinationScript, flawsOf, unfitness, type Surroundings } from './plan/fitness.js';
import { ask, type HostFacts } from './record.js';

interface Check {
  spec: HostSpec;
  facts: HostFacts;
  surroundings?: Surroundings;
  /** Asked only for a host that brings its own containerd, if the surroundings do not say. */
  cgroupDriver?: () => Promise<string | undefined>;
  /** What has been found before. */
  flaws?: ProblemFacts[];
}

/** Throws one problem that names all that is wrong. */
export async function refuseUnfit(session: Session, check: Check): Promise<void> {
  const { spec, facts, surroundings: given = {}, flaws = [] } = check;
  const before = Date.now();
  const found = await ask(session, 'check the host', examinationScript(spec, given));
  const between: [number, number] = [before, Date.now()];
  const cgroupDriver = given.cgroupDriver ?? (found.containerd && (await check.cgroupDriver?.()));
  const surroundings = { ...given, cgroupDriver };
  const problem = unfitness(session.where, [...flaws, ...flawsOf(spec, { facts, found, between, surroundings })]);
  if (problem) throw problem;
}
