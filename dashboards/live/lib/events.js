/** @import { Update } from "./types.js" */
import { request } from "./api.js";

export const MAX_RATE = 20;
const RECONNECT_MS = 2000;

/**
 * Follows /events while the tab is visible. `EventSource` cannot send a token in a header.
 * @param {AbortSignal} signal
 * @param {(update: Update) => void} onUpdate
 * @param {(isOpen: boolean) => void} onState
 */
export async function followEvents(signal, onUpdate, onState) {
  let visible = new AbortController();
  document.addEventListener("visibilitychange", () => document.hidden && visible.abort(), {
    signal,
  });
  while (!signal.aborted) {
    if (!document.hidden) {
      visible = new AbortController();
      // Each way for the feed to end has the same remedy.
      await read(AbortSignal.any([signal, visible.signal]), onUpdate, onState).catch(() => {});
      onState(false);
    }
    await new Promise((wake) => setTimeout(wake, RECONNECT_MS));
  }
}

/** @type {typeof followEvents} */
async function read(signal, onUpdate, onState) {
  const { body } = await request("GET", `events?max_rate=${MAX_RATE}`, { signal });
  if (!body) return;
  onState(true);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((text) => text.startsWith("data:"))) {
      const event = JSON.parse(line.slice("data:".length));
      if (event.type === "webhook_update") onUpdate(event.data);
    }
  }
}
