/** A slow answer lengthens the rest, so no poll keeps the relay busy over a tenth of the time. */
const REST_FACTOR = 9;
const LONGEST_REST_MS = 60_000;

const bell = new EventTarget();

/** Has every poll run now. */
export const refresh = () => bell.dispatchEvent(new Event("ring"));

document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("online", refresh);

/**
 * Runs `task` again and again, one at a time, and not in a hidden tab.
 * @param {AbortSignal} signal
 * @param {number} interval In milliseconds. With `Infinity` it runs again only on `refresh`.
 * @param {(isRoutine: boolean) => Promise<void>} task It handles its own errors. `isRoutine` is
 *   false at first and after a `refresh`.
 */
export async function poll(signal, interval, task) {
  let isRoutine = false;
  while (!signal.aborted) {
    const round = new AbortController();
    // Listening starts before the task, whose answer may predate a change made meanwhile.
    const woken = new Promise((wake) => {
      bell.addEventListener("ring", wake, { signal: round.signal });
      signal.addEventListener("abort", wake, { signal: round.signal });
    });
    const started = performance.now();
    if (!document.hidden) await task(isRoutine);
    const earned = Math.min((performance.now() - started) * REST_FACTOR, LONGEST_REST_MS);
    const rested = new Promise((wake) => {
      if (interval < Infinity) setTimeout(wake, Math.max(interval, earned));
    });
    isRoutine = await Promise.race([woken.then(() => false), rested.then(() => true)]);
    round.abort();
  }
}
