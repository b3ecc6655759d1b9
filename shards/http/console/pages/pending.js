// Timed messages and transactions that the broker is holding.

/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { Column } from "../widgets.js" */
/** @import { Held, Message } from "../wire.d.ts" */
import { endHold } from "../actions.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { date, NOTHING } from "../format.js";
import { live } from "../live.js";
import { MESSAGE_COLUMNS } from "../message.js";
import { href } from "../route.js";
import { action, card, extent, form, heading, table, tabs, topicLink } from "../widgets.js";
import { words } from "../words/index.js";

const SHOWN = 100;

/** @type {(message: Message, ending: keyof typeof words.endings) => HTMLElement} */
const button = (message, ending) => action(words.endings[ending].label, () => endHold(message, ending));

/** @type {Record<Held, Column<Message>[]>} */
const LAST_COLUMNS = {
  timer: [
    [words.due, (it) => (it.dueMs === null ? NOTHING : date(it.dueMs)), "tight"],
    ["", (it) => button(it, "cancel"), "number"],
  ],
  transaction: [["", (it) => [button(it, "commit"), " ", button(it, "rollBack")], "number"]],
};

/** @type {(visit: Visit) => Content} */
export function pendingPage({ query, signal }) {
  const kind = query.get("kind") === "transaction" ? "transaction" : "timer";
  const topic = query.get("topic") ?? "";
  const topicBox = h("input", {
    type: "search",
    value: topic,
    placeholder: words.onlyTopic,
    "aria-label": words.topic,
  });
  const narrow = () => location.assign(href("pending", { kind, topic: topicBox.value.trim() }));
  const kinds = Object.entries(words.held);
  const list = live(signal, async () => {
    const page = await ask("pending", { kind, topic: topic || null, limit: SHOWN });
    const rows = table(page.rows, words.nothingPending, [
      [words.topic, (it) => topicLink(it.topic)],
      ...MESSAGE_COLUMNS,
      ...LAST_COLUMNS[kind],
    ]);
    return card(words.held[kind], rows, extent(page));
  });
  const choice = tabs(kinds.map(([it, label]) => [label, href("pending", { kind: it, topic }), it === kind]));
  return [heading(words.sections.pending, form({}, narrow, topicBox), choice), list];
}
