/** @import { Message, Visit } from "../lib/types.js" */
/** @import { Column } from "../ui/widgets.js" */
import { span } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { filterBar, isFiltered } from "../ui/filters.js";
import { pagedList } from "../ui/live.js";
import { badge, empty, heading, messageLink, table, when } from "../ui/widgets.js";
import { demoButtons, noMessages } from "./first-steps.js";

/** @param {Message} message */
function statuses(message) {
  const badges = Object.entries(message.statuses).map(([status, times]) =>
    badge(status, times > 1 ? `${times} ${status}` : title(status)),
  );
  return span(
    "chips",
    badges.length > 0 ? badges : badge("unrouted"),
    message.erased && badge("erased"),
  );
}

/** @type {Column<Message>[]} */
const COLUMNS = [
  ["Message", (message) => messageLink(message.id)],
  ["Status", statuses],
  ["Type", (message) => message.type, "extra"],
  ["Source", (message) => message.source, "extra"],
  ["Tenant", (message) => message.tenant, "extra"],
  ["Accepted", (message) => when(message.accepted_at), "number"],
];

/** @param {Message[]} rows */
const messageTable = (rows) => table(COLUMNS, rows, (message) => message.id);

/** @param {Visit} visit */
export const messages = (visit) => [
  heading("Messages", "Every webhook that was accepted, newest first.", demoButtons()),
  filterBar(
    "messages",
    visit.query,
    ["q", "status", "since", "type", "destination", "source", "tenant"],
    {
      hint: "Body text or an id",
      jump: (text) => (/^(msg|dlv)_\w{20,}$/.test(text) ? `messages/${text}` : undefined),
    },
  ),
  pagedList("messages", visit, messageTable, () =>
    isFiltered(visit.query)
      ? empty(
          "messages",
          "No message matches",
          "Names and text must match exactly. Try fewer filters.",
        )
      : noMessages(),
  ),
];
