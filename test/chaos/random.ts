import { hashOf } from '../../clients/hash.js';

export type Random = ReturnType<typeof seeded>;

/** Choices that follow from the seed and a name, so that one stream's timing never shifts another's order. */
export function seeded(seed: number, name: string) {
  let drawn = 0;
  const below = (limit: number) => parseInt(hashOf([seed, name, drawn++], 8), 16) % limit;
  return {
    pick: <T>(choices: readonly T[]) => choices[below(choices.length)]!,
    /** Deals every choice once before any comes again, so that a short run meets them all. */
    deck<T>(choices: readonly T[]) {
      let left: T[] = [];
      return () => {
        if (left.length === 0) left = [...choices];
        return left.splice(below(left.length), 1)[0]!;
      };
    },
  };
}
