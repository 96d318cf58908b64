const unitMs: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

/** Milliseconds of a Go duration such as `45m` or `1h30m` (`d` is taken too), or undefined if the text is none. */
export function parseDuration(text: string): number | undefined {
  let total = 0;
  const trimmed = text.trim();
  if (trimmed === '0') return 0;
  const rest = trimmed.replace(
    /(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})(ns|us|µs|ms|s|m|h|d)/gy,
    (_, count: string, unit: string) => {
      total += Number(count) * (unitMs[unit] ?? 0);
      return '';
    },
  );
  return trimmed !== '' && rest === '' ? Math.round(total) : undefined;
}

/** A duration for people: `250ms`, `4.2s`, `3m5s`, `2h10m`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const pair = (big: number, bigUnit: string, small: number, smallUnit: string): string =>
    `${Math.floor(big)}${bigUnit}${small >= 1 ? `${Math.floor(small)}${smallUnit}` : ''}`;
  if (seconds < 3600) return pair(seconds / 60, 'm', seconds % 60, 's');
  if (seconds < 86_400) return pair(seconds / 3600, 'h', (seconds % 3600) / 60, 'm');
  return pair(seconds / 86_400, 'd', (seconds % 86_400) / 3600, 'h');
}
