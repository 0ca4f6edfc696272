/** @typedef {Record<string, unknown>} Table */

/** @param {unknown} value @returns {value is Table} */
export const isTable = (value) => typeof value === "object" && !!value && !Array.isArray(value);

/**
 * The JSON merge patch (RFC 7396) that turns one object into another. A null in `after` is passed on.
 * @param {Table} before @param {Table} after @returns {Table}
 */
export function patchBetween(before, after) {
  const changed = Object.keys({ ...before, ...after }).filter(
    (key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]),
  );
  return Object.fromEntries(
    changed.map((key) => {
      const [old, now] = [before[key], after[key]];
      return [key, isTable(old) && isTable(now) ? patchBetween(old, now) : (now ?? null)];
    }),
  );
}
