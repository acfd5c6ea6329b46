// Splits a list so that each request stays well within the fleet's default limits.

/** Anything larger is not sent, since the fleet would refuse the request without reading it. */
export const REQUEST_BYTES = 7 << 20;
const ITEMS = 200;
const BYTES = 2 << 20;

export function batches<T>(items: T[], size: (item: T) => number): T[][] {
  const all: T[][] = [];
  let bytes = 0;
  for (const item of items) {
    const [last, more] = [all.at(-1), size(item)];
    if (last && last.length < ITEMS && bytes + more <= BYTES) {
      last.push(item);
      bytes += more;
    } else {
      all.push([item]);
      bytes = more;
    }
  }
  return all;
}
