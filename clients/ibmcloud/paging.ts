import { fault } from '../../api/problem.js';

export interface Page<T> {
  items: T[];
  /** What asks for the next page. Absent on the last one. */
  next?: string | undefined;
}

const MOST_PAGES = 1000;
const MOST_ITEMS = 100_000;

/** Reads to the end marker: a short page is not the end. */
export async function allPages<T>(read: (cursor: string | undefined, held: number) => Promise<Page<T>>): Promise<T[]> {
  const all: T[] = [];
  const asked = new Set<string>();
  for (let cursor: string | undefined; ;) {
    const { items, next } = await read(cursor, all.length);
    all.push(...items);
    if (next === undefined) return all;
    if (asked.has(next)) throw fault('UnexpectedAnswer', 'IBM Cloud gave the same page of a list twice');
    if (asked.size === MOST_PAGES || all.length > MOST_ITEMS)
      throw fault(
        'UnexpectedAnswer',
        `A list in IBM Cloud is past the limit of ${MOST_PAGES} pages or ${MOST_ITEMS} items`,
      );
    asked.add((cursor = next));
  }
}

/** The `start` token in a link to the next page. The link's host is never called. */
export function startOf(link: string | null | undefined): string | undefined {
  if (!link) return undefined;
  const start = new URLSearchParams(link.slice(link.indexOf('?') + 1)).get('start');
  if (start) return start;
  throw fault('UnexpectedAnswer', 'IBM Cloud gave a link to the next page that names no page');
}
