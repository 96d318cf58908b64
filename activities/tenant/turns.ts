const atOnce = 4;
const longestTurnMs = 1000;

const queue: (() => void)[] = [];
let taken = 0;

/**
 * Lets a few tenants be worked on at a time. A hundred at once finish no sooner, and hold all their objects and
 * connections in memory together. Work that is slow goes on, but gives its turn to the next, so it holds nobody up.
 */
export async function inTurn<T>(work: () => Promise<T>): Promise<T> {
  if (taken < atOnce) taken++;
  else await new Promise<void>((resolve) => queue.push(resolve));

  let isOver = false;
  const handOn = (): void => {
    if (isOver) return;
    isOver = true;
    const next = queue.shift();
    if (next) next();
    else taken--;
  };
  const timer = setTimeout(handOn, longestTurnMs);
  try {
    return await work();
  } finally {
    clearTimeout(timer);
    handOn();
  }
}
