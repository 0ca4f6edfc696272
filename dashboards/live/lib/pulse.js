// The relay's counts over the last minutes. One poll feeds the sidebar, the tiles and the charts.

/** @import { Stats, Timing } from "./types.js" */
import { get } from "./api.js";
import { poll, refresh } from "./poll.js";

export const WINDOW_MS = 300_000;
const INTERVAL_MS = 2000;

/**
 * Rates a second, and mean latencies in seconds, since the sample before.
 * @typedef {{at: number, accepted: number | null, completed: number | null, failed: number | null,
 *   answer: number | null, delivery: number | null}} Sample
 */

export const pulse = {
  /** @type {Stats | null} */
  stats: null,
  /** @type {Sample[]} */
  samples: [],
  /** Why the last poll failed, if it did. */
  fault: "",
};

const beats = new EventTarget();

/** Calls `listener` now and after each poll. @param {AbortSignal} signal @param {() => void} listener */
export function onPulse(signal, listener) {
  beats.addEventListener("beat", listener, { signal });
  listener();
}

/** @param {AbortSignal} signal */
export function startPulse(signal) {
  /** @type {{at: number, stats: Stats} | null} */
  let base = null;
  poll(signal, INTERVAL_MS, async () => {
    try {
      const now = { stats: await get("stats"), at: Date.now() };
      if (pulse.fault) refresh();
      Object.assign(pulse, { stats: now.stats, fault: "" });
      // A poll that an action has hurried is too close to the last for a fair rate.
      if (!base || now.at - base.at >= INTERVAL_MS / 2) {
        pulse.samples = pulse.samples.filter(({ at }) => now.at - at <= WINDOW_MS);
        if (base) pulse.samples.push(between(base.stats, now.stats, now.at - base.at, now.at));
        base = now;
      }
    } catch (error) {
      pulse.fault = String(error);
    }
    beats.dispatchEvent(new Event("beat"));
  });
}

/**
 * @param {Stats} before @param {Stats} after @param {number} elapsed @param {number} at
 * @returns {Sample}
 */
function between(before, after, elapsed, at) {
  /** A tenant's counts fall as retention ends. @param {"accepted" | "completed" | "failed"} key */
  const rate = (key) => (Math.max(0, after[key] - before[key]) * 1000) / elapsed;
  /** @param {Timing} [a] @param {Timing} [b] */
  const mean = (a, b) =>
    a && b && b.count > a.count ? Math.max(0, b.sum - a.sum) / (b.count - a.count) : null;
  return {
    at,
    accepted: rate("accepted"),
    completed: rate("completed"),
    failed: rate("failed"),
    answer: mean(before.latency?.answer, after.latency?.answer),
    delivery: mean(before.latency?.delivery, after.latency?.delivery),
  };
}
