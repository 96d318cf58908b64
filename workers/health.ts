import type { StoreHealth } from '../clients/kubernetes/index.js';
import type { Handler } from './http.js';

export interface Vitals {
  /** Why Temporal cannot be used just now, if so. */
  temporalProblem(): Promise<string | undefined>;
  watches(): StoreHealth[];
  /** Those that the boot routes read. */
  routeWatches(): StoreHealth[];
  metrics(): Promise<string>;
}

/** A healthy watch hears from the API server at least every 45 s. */
const staleAfterMs = 120_000;

export function watchProblems(watches: StoreHealth[]): string[] {
  return watches.flatMap(({ name, synced, ageMs, error }) => {
    if (synced && ageMs < staleAfterMs) return [];
    return [`The watch on ${name} ${synced ? 'is stale' : 'has no first list yet'}${error ? `: ${error}` : ''}`];
  });
}

/**
 * `/healthz` says that the process answers, and `/readyz` that it can work. `/readyz/boot` asks only that its memory
 * was filled once: the boot routes need neither Temporal nor the API server after that.
 */
export function healthRoutes(vitals: Vitals): Handler {
  return async (request, response) => {
    const answer = (status: number, text: string): void => {
      response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(text);
    };
    const [path] = (request.url ?? '').split('?');
    if (path === '/healthz') return answer(200, 'ok\n');
    if (path === '/metrics') return answer(200, await vitals.metrics());
    if (path === '/readyz/boot') {
      const filling = vitals.routeWatches().filter(({ synced }) => !synced);
      return filling.length > 0 ? answer(503, `${watchProblems(filling).join('\n')}\n`) : answer(200, 'ok\n');
    }
    if (path !== '/readyz') return answer(404, 'Try /healthz, /readyz or /metrics\n');
    const problems = [(await vitals.temporalProblem()) ?? [], watchProblems(vitals.watches())].flat();
    return problems.length > 0 ? answer(503, `${problems.join('\n')}\n`) : answer(200, 'ok\n');
  };
}
