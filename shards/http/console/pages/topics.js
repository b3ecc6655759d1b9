// The list of topics, and one of them.

/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { TopicRow } from "../wire.d.ts" */
import { send } from "../actions.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { count, date, duration, NOTHING } from "../format.js";
import { live, refresh } from "../live.js";
import { MESSAGE_COLUMNS } from "../message.js";
import { amendRoute, href } from "../route.js";
import { action, badge, card, definitions, heading, listing, table, topicLink } from "../widgets.js";
import { words } from "../words/index.js";
import { groupTable } from "./groups.js";

const NEWEST_SHOWN = 20;

/** @param {TopicRow} topic */
const retention = ({ retentionMs }) => (retentionMs === null ? words.forEver : duration(retentionMs));

/** @param {TopicRow} topic */
function access({ isReadable, isWritable }) {
  if (isReadable && isWritable) return words.readWrite;
  if (!isReadable && !isWritable) return badge("bad", words.closed);
  return badge("warn", isReadable ? words.readOnly : words.writeOnly);
}

/** @type {(visit: Visit) => Content} */
export function topicsPage(visit) {
  const { filter, list } = listing(
    visit,
    (wanted) => ask("topics", wanted),
    (rows) =>
      table(rows, words.noTopics, [
        [words.topic, (it) => topicLink(it.topic)],
        [words.access, access],
        [words.queues, (it) => count(it.queues), "number"],
        [words.messagesKept, (it) => count(it.messages), "number"],
        [words.retention, retention, "number"],
      ]),
  );
  const internal = h("input", { type: "checkbox", checked: visit.query.has("internal") });
  internal.addEventListener("change", () => {
    amendRoute({ internal: Number(internal.checked), skip: 0 });
    refresh();
  });
  return [heading(words.sections.topics, h("label", {}, internal, words.showInternal), filter), list];
}

/** @type {(visit: Visit) => Content} */
export function topicPage({ query, signal }) {
  const topic = query.get("name") ?? "";
  const state = live(signal, async () => {
    const found = await ask("topic", { topic });
    const queues = table(found.queueRows, words.noQueues, [
      [words.queue, (it) => it.queue],
      [words.start, (it) => count(it.start), "number"],
      [words.end, (it) => count(it.end), "number"],
      [words.newest, (it) => (it.newestMs === null ? NOTHING : date(it.newestMs)), "number"],
    ]);
    return [
      definitions("tiles", [
        [words.messagesKept, count(found.messages)],
        [words.queues, count(found.queues)],
        [words.retention, retention(found)],
        [words.access, access(found)],
      ]),
      h("div", { class: "split" }, card(words.sections.groups, groupTable(found.groups)), card(words.queues, queues)),
    ];
  });
  const newest = live(signal, async () =>
    table(await ask("newest", { topic, limit: NEWEST_SHOWN }), words.noMessages, MESSAGE_COLUMNS),
  );
  const search = h("a", { class: "button", href: href("search", { topic }) }, words.searchTopic);
  return [
    heading(
      topic,
      search,
      action(words.sendTest, () => send(topic)),
    ),
    state,
    card(words.newestMessages, newest),
  ];
}
