import { isDeepStrictEqual } from 'node:util';
import { withCondition } from '../../api/kubernetes.js';
import { explain, type ProblemFacts } from '../../api/problem.js';
import type { BootConfig, BootMode, BootStatus } from '../../api/pxe/index.js';
import { childStatusChange } from './children.js';
import { handMadeOf, type BootObjects } from './objects.js';
import { payloadOf } from './payload.js';

export interface HandMadeCheck {
  mode: BootMode;
  child: BootConfig;
  problem?: ProblemFacts;
}

/** There is no configuration to carry the cause of an Error, so this condition does while it lasts. */
const causeType = 'IgnitionValid';

export function checkHandMade({ children, secrets }: BootObjects): HandMadeCheck[] {
  return handMadeOf(children).map(([mode, child]) => {
    const name = child.spec?.ignitionSecretRef?.name;
    const secret = secrets.find(({ metadata }) => metadata.name === name);
    return { mode, child, problem: payloadOf({ namespace: child.metadata.namespace, name }, secret).problem };
  });
}

export function handMadeStatusChange(child: BootConfig, problem: ProblemFacts | undefined): BootStatus | undefined {
  const old = child.status?.conditions ?? [];
  const conditions = problem
    ? withCondition(old, { type: causeType, status: 'False', reason: problem.reason, message: explain(problem) })
    : old.filter(({ type }) => type !== causeType);
  const change = childStatusChange(child, problem ? 'Error' : 'Ready');
  return isDeepStrictEqual(conditions, old) ? change : { ...change, conditions };
}
