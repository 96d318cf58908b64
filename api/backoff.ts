export interface Backoff {
  initialMs: number;
  factor: number;
  maxMs: number;
}

export const defaultBackoff: Backoff = { initialMs: 1000, factor: 2, maxMs: 60_000 };

/** The wait after the given failure in a row (from 1), shortened by up to a fifth so that retries spread out. */
export function delayMs(
  { initialMs, factor, maxMs }: Backoff,
  failures: number,
  random: number = Math.random(),
): number {
  return Math.ceil(Math.min(maxMs, initialMs * factor ** (failures - 1)) * (1 - random / 5));
}
