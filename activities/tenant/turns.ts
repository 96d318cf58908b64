import pLimit from 'p-limit';

const turns = pLimit(4);
const longestTurnMs = 1000;

/**
 * Lets a few tenants be worked on at a time. A hundred at once finish no sooner, and hold all their objects and
 * connections in memory together. Work that is slow goes on, but gives its turn to the next, so it holds nobody up.
 */
export async function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const handOn = await new Promise<() => void>((begin) => void turns(() => new Promise<void>((end) => begin(end))));
  const timer = setTimeout(handOn, longestTurnMs);
  try {
    return await work();
  } finally {
    clearTimeout(timer);
    handOn();
  }
}
