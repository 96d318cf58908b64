import { shorten } from '../../api/runs.js';

/** Lists go into an annotation and Temporal's history, and both are bounded. */
export function capped(lines: string[], most = 20): string[] {
  const shown = lines.slice(0, most).map((line) => shorten(line, 400));
  return lines.length > most ? [...shown, `and ${lines.length - most} more`] : shown;
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? '' : 's'}`;
}
