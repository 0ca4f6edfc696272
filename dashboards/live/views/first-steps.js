import { absolute, send } from "../lib/api.js";
import { can, isDemo } from "../lib/session.js";
import { action, copyable } from "../ui/actions.js";
import { empty } from "../ui/widgets.js";

/** @param {string} receiver */
function sendSample(receiver) {
  const body = { order: Date.now() % 100_000, amount: 49.5, currency: "EUR" };
  return send("POST", "relay", { url: absolute(receiver), type: "order.paid", body });
}

export const demoButtons = () =>
  isDemo()
    ? [
        action(
          "Send a broken webhook",
          () => sendSample("test-destination-broken"),
          "Sent. It will fail five times and become a dead letter.",
        ),
        action("Send a working webhook", () => sendSample("test-destination"), "Sent.", "primary"),
      ]
    : [];

export function noMessages() {
  const name = "No messages yet";
  if (!can("admin"))
    return empty("messages", name, "Each webhook shows up here once it is accepted.");
  const [url, token] = isDemo()
    ? [absolute("test-destination"), ""]
    : ["https://example.com/hook", ' -H "Authorization: Bearer $TOKEN"'];
  const command = `curl ${absolute("relay")}${token} \\\n  -d '{"url": "${url}", "body": {"hello": "world"}}'`;
  return empty(
    "messages",
    name,
    "Send the first from a terminal, or add a source for a provider's webhooks.",
    copyable(command),
  );
}
