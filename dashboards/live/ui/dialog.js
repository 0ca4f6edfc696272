/** @import { Child } from "../lib/types.js" */
import { div, draw, h } from "../lib/dom.js";
import { button, whileBusy } from "./actions.js";
import { notice } from "./widgets.js";

/** @typedef {(values: Record<string, string>) => Promise<unknown>} Submit */

/** @param {HTMLFormElement} element */
export const valuesOf = (element) =>
  Object.fromEntries(
    [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]),
  );

/** A form that shows why it was refused. @param {Child} fields @param {Child} buttons @param {Submit} submit */
export function form(fields, buttons, submit) {
  const fault = div("fault");
  const element = h(
    "form",
    { class: "form" },
    fields,
    fault,
    h("footer", { class: "actions" }, buttons),
  );
  element.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(
      element,
      () => submit(valuesOf(element)),
      (why) => draw(fault, notice("bad", why)),
    );
  };
  return element;
}

/**
 * Without `submit` it only informs. Gives its form.
 * @param {string} name @param {Child} content
 * @param {{verb: string, submit: Submit, danger?: boolean}} [choice]
 */
export function openDialog(name, content, choice) {
  const dialog = h("dialog", { "aria-label": name }, h("h2", {}, name));
  const buttons = [
    button(choice ? "Cancel" : "Close", () => dialog.close()),
    choice &&
      h("button", { class: `button ${choice.danger ? "destructive" : "primary"}` }, choice.verb),
  ];
  const element = form(content, buttons, async (values) => {
    await choice?.submit(values);
    dialog.close();
  });
  dialog.append(element);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return element;
}

/** A button for what cannot be undone. @param {string} verb @param {string} what @param {string} effect @param {Submit} submit */
export const confirmed = (verb, what, effect, submit, classes = "") =>
  button(
    verb,
    () => openDialog(`${verb} ${what}?`, h("p", {}, effect), { verb, submit, danger: true }),
    `danger ${classes}`,
  );

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function labelled(label, control, hint) {
  const id = `hint-${control.getAttribute("name")}`;
  control.id = `field-${control.getAttribute("name")}`;
  if (hint) control.setAttribute("aria-describedby", id);
  return div(
    "field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id }, hint),
  );
}

/** @param {string} label @param {import("../lib/dom.js").Props} props @param {string} [hint] */
export const field = (label, props, hint) =>
  labelled(
    label,
    h("input", { autocomplete: "off", spellcheck: "false", autocapitalize: "none", ...props }),
    hint,
  );

/** @param {string} name @param {[value: string, label: string][]} options @param {string} [chosen] */
export function select(name, options, chosen = "") {
  // A link can carry a value that is not on offer.
  const all =
    !chosen || options.some(([value]) => value === chosen)
      ? options
      : [...options, [chosen, chosen]];
  return h(
    "select",
    { name },
    all.map(([value, label]) => new Option(label, value, false, value === chosen)),
  );
}
