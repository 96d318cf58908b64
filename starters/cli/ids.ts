import { isLifecycle, lifecycles } from '../../api/lifecycles.js';
import { blocked } from '../../api/problem.js';
import { hasNamespace, notAnId } from '../../api/targets.js';
import { loadContext } from '../../clients/kubernetes/kubeconfig.js';
import { didYouMean } from '../../clients/spelling.js';

/** Gives `site/edge` its namespace. What is no ID is refused, with the one that was meant if `list` has it. */
export async function wholeId(
  typed: string,
  { namespace, state }: { namespace?: string; state?: string },
  list: () => Promise<{ id: string }[]>,
): Promise<string> {
  const [lifecycle = '', first, ...rest] = typed.split('/');
  if (!isLifecycle(lifecycle)) throw notAnId(typed, await meant(typed, list));
  if (!first || !hasNamespace(lifecycle)) return typed;
  if (rest.length === 0)
    return `${lifecycle}/${namespace ?? (state === undefined ? (await loadContext()).namespace : 'default')}/${first}`;
  if (namespace === undefined || namespace === first) return typed;
  throw blocked('InvalidInput', `${typed} is in the namespace ${first}, and not in ${namespace}`, {
    fix: 'Name the namespace in one place only.',
  });
}

async function meant(typed: string, list: () => Promise<{ id: string }[]>): Promise<string | undefined> {
  const ids = (await list().catch(() => [])).map(({ id }) => id);
  const named = ids.find((id) => id.endsWith(`/${typed}`));
  const respelt = typed.includes('/') ? lifecycles.map((lifecycle) => typed.replace(/^[^/]*/, lifecycle)) : [];
  return named ? `Did you mean ${named}?` : didYouMean(typed, [...ids, ...respelt]);
}
