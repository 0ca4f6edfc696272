import { request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepToken } from "../lib/session.js";
import { field, form } from "../ui/dialog.js";
import { brand } from "../ui/widgets.js";

const REFUSED = "The relay does not know this token. Check that all of it was pasted.";

export function signIn() {
  const token = field(
    "Token",
    { name: "token", type: "password", required: true, autocomplete: "current-password" },
    "Use the token that you were given. If you run this relay, it is HOOKWAL_TOKEN, or in the file admin-token in the data directory.",
  );
  const entry = form(token, h("button", { class: "button primary" }, "Sign in"), async (values) => {
    // A header cannot carry other characters.
    if (!/^[ -~]+$/.test(values.token)) throw new Error(REFUSED);
    await request("GET", "whoami", { token: values.token }).catch((error) => {
      throw error.status === 401 ? new Error(REFUSED) : error;
    });
    keepToken(values.token);
  });
  const panel = h("section", { class: "card" }, h("h1", {}, "Sign in"), entry);
  document.title = "Sign in · Hookwal";
  document.body.replaceChildren(h("main", { class: "sign-in" }, brand(), panel));
  entry.querySelector("input")?.focus();
}
