import { distance } from 'fastest-levenshtein';

/** "Did you mean …?" with the nearest of the known words, or undefined if none is near. */
export function didYouMean(typed: string, known: string[]): string | undefined {
  const most = Math.min(3, Math.max(2, Math.floor(typed.length / 3)), typed.length - 1);
  const [nearest] = known
    .map((word) => ({ word, edits: distance(typed.toLowerCase(), word.toLowerCase()) }))
    .filter(({ word, edits }) => edits <= most && word !== typed)
    .toSorted((a, b) => a.edits - b.edits);
  return nearest && `Did you mean ${nearest.word}?`;
}
