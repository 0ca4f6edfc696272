/** @type {Record<string, string>} */
const REASONS = {
  schedule: "It was sent with a delay, and its time has not come.",
  backoff: "The last attempt failed, so the relay waits before the next.",
  retry_after: "The receiver asked the relay to wait, with Retry-After.",
  circuit:
    "The receiver keeps failing, so its circuit is open. Waiting spends no attempts, and sending resumes once a probe succeeds.",
  paused: "The destination is paused. Nothing is sent until someone resumes it.",
  parked:
    "The destination has left the config file. Its backlog waits until it returns or is deleted.",
  rate: "The destination's rate limit is used up for the moment.",
  concurrency: "The destination has as many attempts out as it may. The rest wait their turn.",
  earlier_message:
    "The destination is ordered, and an earlier message with this key is not through yet.",
  debounce: "The destination waits to see whether a newer message with this key arrives.",
  pull: "A consumer has yet to pull from the destination.",
};

/** A `waiting_for` in plain words. @param {string} reason */
export const whyWaiting = (reason) => REASONS[reason] ?? `It waits for ${reason}.`;
