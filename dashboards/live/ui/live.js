/** @import { Child, Visit } from "../lib/types.js" */
/** @import { Page } from "../lib/api.js" */
import { address } from "../lib/address.js";
import { ApiError, getPage } from "../lib/api.js";
import { div, draw, h, span } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { link, notice } from "./widgets.js";

export const INTERVAL_MS = 4000;
const PAGE_SIZE = "50";

/**
 * An element that keeps itself drawn from the relay.
 * @param {AbortSignal} signal @param {number} interval @param {() => Promise<Child>} render
 */
export function live(signal, interval, render) {
  const element = div("stack", h("div", { class: "skeleton", "data-key": "loading" }));
  poll(signal, interval, async (isRoutine) => {
    // Under load a list turns over between two polls, so it holds still while a row is aimed at.
    if (isRoutine && element.querySelector("tbody :is(a, button):is(:hover, :focus-visible)"))
      return;
    try {
      draw(element, await render());
    } catch (error) {
      // The shell says that the relay is away, and what was last seen is better than nothing.
      if (!(error instanceof ApiError && error.status === 0))
        draw(element, notice("bad", String(error)));
    }
  });
  return element;
}

/**
 * One page of a list, however long the list. The cursor is in the address, so Back turns back.
 * @template T
 * @param {string} route Of the API, and of the view. @param {Visit} visit
 * @param {(items: T[]) => Child} render @param {() => Child} renderEmpty
 */
export function pagedList(route, { query, signal }, render, renderEmpty) {
  // A text search reads bodies from disk, so it does not repeat by itself.
  return live(signal, query.q ? Infinity : INTERVAL_MS, async () => {
    const page = await getPage(route, { limit: PAGE_SIZE, ...query });
    const content = page.items.length > 0 ? render(page.items) : !page.next && renderEmpty();
    return h("section", { class: "card" }, content, pager(route, query, page));
  });
}

/** @param {string} route @param {Record<string, string>} query @param {Page<unknown>} page */
function pager(route, query, { next, stoppedEarly }) {
  if (!next && !query.cursor) return null;
  return h(
    "footer",
    { class: "actions" },
    stoppedEarly &&
      span("muted", "The search reached its reading limit. The next page carries on."),
    query.cursor && link(address(route, { ...query, cursor: null }), "First page", "button small"),
    next && link(address(route, { ...query, cursor: next }), "Next page", "button small"),
  );
}
