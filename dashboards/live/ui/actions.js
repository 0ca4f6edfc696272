import { div, h } from "../lib/dom.js";
import { refresh } from "../lib/poll.js";

const TOAST_MS = 5000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} text */
export function toast(text, tone = "good") {
  const note = div(`toast ${tone}`, text);
  toasts.replaceChildren(note);
  setTimeout(() => note.remove(), tone === "bad" ? 2 * TOAST_MS : TOAST_MS);
}

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, classes = "") =>
  h("button", { type: "button", class: `button ${classes}`, onclick }, label);

/**
 * Runs `work` unless `element` is still at it. `disabled` would take the keyboard's focus away.
 * @param {Element} element @param {() => Promise<unknown>} work @param {(why: string) => void} onFault
 */
export async function whileBusy(element, work, onFault) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
    refresh();
  } catch (error) {
    onFault(error instanceof Error ? error.message : String(error));
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * A button that calls the relay, says how it went, and has the page catch up.
 * @param {string} label @param {() => Promise<unknown>} work @param {string} done
 */
export function action(label, work, done, classes = "") {
  const run = () => work().then(() => done && toast(done));
  /** @param {{currentTarget: Element}} event */
  const onclick = (event) => whileBusy(event.currentTarget, run, (why) => toast(why, "bad"));
  return h(
    "button",
    { type: "button", class: `button ${classes}`, "data-key": label, onclick },
    label,
  );
}

/** Text to take elsewhere. Browsers have a clipboard only on HTTPS and loopback. @param {string} text */
export const copyable = (text) =>
  div(
    "copyable",
    h("code", {}, text),
    isSecureContext &&
      action("Copy", () => navigator.clipboard.writeText(text), "Copied.", "small"),
  );
