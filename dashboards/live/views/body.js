import { path, request } from "../lib/api.js";
import { h, span } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { layOutJson } from "../lib/json.js";
import { refresh } from "../lib/poll.js";
import { button } from "../ui/actions.js";
import { card } from "../ui/widgets.js";

const MOST_SHOWN = 256 * 1024;
/** Beyond this, an element for each token would slow every redraw. */
const MOST_COLOURED = 5000;

/** Fetches a message's body, and gives a function that draws it. @param {string} id */
export async function loadBody(id) {
  const content = await (await request("GET", path`messages/${id}/body`)).arrayBuffer();
  const isCut = content.byteLength > MOST_SHOWN;
  const text = decode(content.slice(0, MOST_SHOWN), isCut);
  const tokens = text && !isCut ? layOutJson(text) : null;
  let isRaw = false;

  const toggle = () => {
    isRaw = !isRaw;
    refresh();
  };
  const shown = () => {
    if (!tokens || isRaw) return text;
    if (tokens.length > MOST_COLOURED) return tokens.map((token) => token.text).join("");
    return tokens.map((token) => (token.kind ? span(token.kind, token.text) : token.text));
  };
  const remark =
    text === null
      ? "The body is not UTF-8 text. Download it to see its bytes."
      : text === ""
        ? "The body is empty."
        : isCut && `These are the first ${bytes(MOST_SHOWN)}. Download it for the rest.`;
  return () =>
    card(
      "Body",
      [
        tokens && button(isRaw ? "Formatted" : "Raw", toggle, "small"),
        button("Download", () => download(id, content), "small"),
      ],
      text && h("pre", { class: "body", tabindex: 0 }, shown()),
      remark && h("footer", { class: "muted" }, remark),
    );
}

/** @param {ArrayBuffer} content @param {boolean} isCut If so, it may end within a character. */
function decode(content, isCut) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(content, { stream: isCut });
  } catch {
    return null;
  }
}

/** @param {string} name @param {ArrayBuffer} content */
function download(name, content) {
  // With the sender's content type, a browser could open it as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
