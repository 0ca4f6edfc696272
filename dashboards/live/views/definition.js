// What the forms for destinations and sources share.

/** @import { Child } from "../lib/types.js" */
/** @import { Table } from "../lib/patch.js" */
import { exists, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isTable, patchBetween } from "../lib/patch.js";
import { toast } from "../ui/actions.js";
import { field, labelled, openDialog, valuesOf } from "../ui/dialog.js";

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

/**
 * The keys that have no field of their own.
 * @param {Table} definition @param {string[]} covered @param {string} placeholder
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

/** @param {string} text */
function parseOtherKeys(text) {
  let others;
  try {
    others = JSON.parse(text || "{}");
  } catch (error) {
    throw new Error(`The other keys are not JSON. ${error}`, { cause: error });
  }
  if (!isTable(others)) throw new Error("The other keys must be one JSON object, in braces.");
  return others;
}

/**
 * An edit sends only what the user changed. So it keeps what the relay never shows, and what
 * someone else has changed since the form opened.
 * @param {"destination" | "source"} kind @param {string | undefined} name None for a new one.
 * @param {Child} fields
 * @param {(values: Record<string, string>) => Table} keysOf Empty ones are left out.
 * @param {(route: string) => void} [onSaved]
 */
export function openDefinition(kind, name, fields, keysOf, onSaved) {
  /** @param {Record<string, string>} values */
  function definitionOf(values) {
    const given = Object.entries(keysOf(values)).filter(([, is]) => is !== "" && is !== undefined);
    return { ...parseOtherKeys(values.more), ...Object.fromEntries(given) };
  }
  const form = openDialog(name ? `Edit ${name}` : `New ${kind}`, fields, {
    verb: name ? "Save" : "Create",
    async submit(values) {
      const route = `${kind}s/${encodeURIComponent(name ?? values.name)}`;
      const wanted = definitionOf(values);
      if (name) await send("PATCH", route, patchBetween(shown, wanted));
      // A PUT would replace it without a word.
      else if (await exists(route)) throw new Error("This name is taken. Choose another.");
      else await send("PUT", route, wanted);
      toast("Saved.");
      onSaved?.(route);
    },
  });
  const shown = definitionOf(valuesOf(form));
}
