// What the forms for destinations and sources share.

import { exists, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, labelled } from "../ui/dialog.js";

/** @type {Record<string, string>} */
export const ORIGINS = {
  api: "Dashboard or API",
  file: "Config file",
  url: "A message's url",
  nowhere: "Nowhere: it has left the config file",
};

/** @param {string} placeholder */
export const nameField = (placeholder) =>
  field("Name", { name: "name", required: true, placeholder });

/** @param {string} text */
export function listOf(text) {
  const items = text.split(/[\s,]+/).filter(Boolean);
  return items.length > 0 ? items : undefined;
}

/**
 * The keys that have no field of their own, so that an edit keeps them.
 * @param {Record<string, unknown>} definition @param {string[]} covered @param {string} placeholder
 */
export function otherKeys(definition, covered, placeholder) {
  const rest = Object.entries(definition).filter(([key]) => !covered.includes(key));
  const text = rest.length > 0 && JSON.stringify(Object.fromEntries(rest), null, 2);
  const area = h("textarea", { name: "more", rows: 4, spellcheck: "false", placeholder }, text);
  return h(
    "details",
    { open: Boolean(text) },
    h("summary", {}, "More settings"),
    labelled("Other keys", area, "Any key of the config file, as a JSON object."),
  );
}

/**
 * @param {string} route @param {boolean} isNew
 * @param {Record<string, unknown>} fields Empty ones are left out. @param {string} more
 */
export async function define(route, isNew, fields, more) {
  let others;
  try {
    others = JSON.parse(more || "{}");
  } catch (error) {
    throw new Error(`The other keys are not JSON. ${error}`, { cause: error });
  }
  if (others?.constructor !== Object)
    throw new Error("The other keys must be one JSON object, in braces.");
  // A PUT would replace it without a word.
  if (isNew && (await exists(route))) throw new Error("This name is taken. Choose another.");
  const given = Object.entries(fields).filter(([, value]) => value !== "" && value !== undefined);
  await send("PUT", route, { ...others, ...Object.fromEntries(given) });
}
