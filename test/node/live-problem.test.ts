import { expect, test } from 'vitest';
import { liveProblem } from '../../starters/cli/render.js';

const problem = { kind: 'waiting', reason: 'WaitingForOwner', message: 'It is waiting for its KKMachine' };

test.for([
  ['Working', 'running', undefined],
  ['Working', 'waiting', problem],
  ['Waiting', 'running', problem],
  ['Paused', 'paused', undefined],
])(
  'a node that is %s, with a run that is %s, shows its last problem only if it may still hold',
  ([state, at, shown]) => {
    const run = { status: 'RUNNING', problem, progress: { state: at, problem } };

    expect(liveProblem({ state, run } as any)).toEqual(shown);
  },
);
