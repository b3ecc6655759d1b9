// The list of groups, and one of them.

/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { Group, GroupRow } from "../wire.d.ts" */
import { redrive, reset } from "../actions.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { count, duration, NOTHING } from "../format.js";
import { live } from "../live.js";
import { MESSAGE_COLUMNS } from "../message.js";
import { explanation, stateBadges } from "../obstacles.js";
import { action, badge, card, definitions, extent, groupLink, heading, listing, table, topicLink } from "../widgets.js";
import { words } from "../words/index.js";

const DEAD_LETTERS_SHOWN = 50;
const OBSTACLES_SHOWN = 5;

/** @param {{ lag: number, lagMs: number }} row */
const age = ({ lag, lagMs }) => (lag ? duration(lagMs) : NOTHING);

/** @param {GroupRow[]} rows */
export const groupTable = (rows) =>
  table(rows, words.noGroups, [
    [words.group, (it) => groupLink(it.group)],
    [words.state, stateBadges],
    [words.members, (it) => count(it.members), "number"],
    [words.lag, (it) => count(it.lag), "number"],
    [words.oldest, age, "number"],
    [words.deadLetters, (it) => (it.deadLetters ? badge("warn", count(it.deadLetters)) : 0), "number"],
  ]);

/** @type {(visit: Visit) => Content} */
export function groupsPage(visit) {
  const { filter, list } = listing(visit, (wanted) => ask("groups", wanted), groupTable);
  return [heading(words.sections.groups, filter), list];
}

/** @type {(visit: Visit) => Content} */
export function groupPage({ query, signal }) {
  const group = query.get("name") ?? "";
  const state = live(signal, async () => describe(await ask("group", { group })));
  const deadLetters = live(signal, async () => {
    const page = await ask("deadLetters", { group, limit: DEAD_LETTERS_SHOWN });
    const button = page.total > 0 && action(words.redrive, () => redrive(group, page.total));
    const tools = h("div", { class: "tools" }, extent(page), button);
    return card(words.deadLetters, table(page.rows, words.noDeadLetters, MESSAGE_COLUMNS), tools);
  });
  return [state, deadLetters];
}

/** @type {(group: Group) => Content} */
function describe(group) {
  const obstacles = group.obstacles
    .slice(0, OBSTACLES_SHOWN)
    .map((it) => h("li", {}, h("h3", {}, words.obstacles[it.kind].name), h("div", {}, explanation(it))));
  const queues = table(group.queueRows, words.noQueues, [
    [words.topic, (it) => topicLink(it.topic)],
    [words.queue, (it) => it.queue, "number"],
    [words.offset, (it) => count(it.offset), "number"],
    [words.end, (it) => count(it.end), "number"],
    [words.lag, (it) => count(it.lag), "number"],
    [words.oldest, age, "number"],
    [words.lockedBy, (it) => it.lockedBy ?? NOTHING],
  ]);
  const members = table(group.memberRows, words.noMembers, [
    [words.clientId, (it) => it.clientId],
    [words.address, (it) => it.address, "tight"],
    [words.clientLanguage, (it) => it.language, "tight"],
    [
      words.subscriptions,
      (it) =>
        Object.entries(it.subscriptions).map(([topic, filter]) => h("div", {}, topic, " ", h("code", {}, filter))),
    ],
  ]);
  const shown = extent({ rows: obstacles, total: group.obstacles.length });
  const why = card(
    words.whyStuck,
    h("ul", { class: "stuck" }, obstacles),
    group.obstacles.length > OBSTACLES_SHOWN && shown,
  );
  return [
    heading(
      [group.group, stateBadges(group)],
      group.topics.length > 0 && action(words.resetOffsets, () => reset(group)),
    ),
    obstacles.length > 0 && why,
    definitions("tiles", [
      [words.lag, count(group.lag)],
      [words.oldest, age(group)],
      [words.members, count(group.members)],
      [words.deadLetters, count(group.deadLetters)],
    ]),
    card(words.queues, queues),
    card(words.members, members),
  ];
}
