/** @import { Destination } from "../lib/types.js" */
import { go } from "../lib/address.js";
import { path } from "../lib/api.js";
import { div } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { toast } from "../ui/actions.js";
import { field, labelled, openDialog, select } from "../ui/dialog.js";
import { notice } from "../ui/widgets.js";
import { define, listOf, nameField, otherKeys } from "./definition.js";

const COVERED = ["pull", "types", "sources", "tenant"];

/** @param {Destination} [existing] */
export function editDestination(existing) {
  const definition = existing?.definition ?? {};
  /** @param {string} key */
  const listed = (key) => [definition[key] ?? []].flat().join(", ");
  const url = field("URL", {
    name: "url",
    type: "url",
    value: existing?.url,
    placeholder: "https://example.com/webhooks",
  });
  const mode = select(
    "mode",
    [
      ["push", "Push to a URL"],
      ["pull", "A consumer pulls"],
    ],
    existing?.pull ? "pull" : "push",
  );
  const showUrl = () => {
    url.hidden = mode.value === "pull";
    url.querySelector("input")?.toggleAttribute("disabled", mode.value === "pull");
  };
  mode.onchange = showUrl;
  showUrl();
  const fields = [
    div("pair", !existing && nameField("billing"), labelled("Delivery", mode)),
    url,
    div(
      "pair",
      field(
        "Types",
        { name: "types", value: listed("types"), placeholder: "order.*, refund.created" },
        "Without types or sources, it gets only messages that name it.",
      ),
      field(
        "Sources",
        { name: "sources", value: listed("sources"), placeholder: "api" },
        "Separated by commas.",
      ),
    ),
    !session.caller?.tenant &&
      field(
        "Tenant",
        { name: "tenant", value: existing?.tenant },
        "If set, it gets that tenant's messages only.",
      ),
    otherKeys(definition, COVERED, '{"timeout": "30s", "retry": "quick", "rate": "50/s"}'),
    existing &&
      notice(
        "warn",
        "The relay never shows headers, oauth2, tls, a template or a password in the URL. If this destination has any, enter them again, or saving removes them.",
      ),
  ];
  openDialog(existing ? `Edit ${existing.name}` : "New destination", fields, {
    verb: existing ? "Save" : "Create",
    async submit(values) {
      const route = path`destinations/${existing?.name ?? values.name}`;
      const target = values.mode === "pull" ? { pull: true } : { url: values.url };
      // An omitted tenant is kept, and null removes it.
      const tenant = values.tenant === "" && existing ? null : values.tenant;
      await define(
        route,
        !existing,
        { ...target, tenant, types: listOf(values.types), sources: listOf(values.sources) },
        values.more,
      );
      toast("Saved.");
      go(route);
    },
  });
}
