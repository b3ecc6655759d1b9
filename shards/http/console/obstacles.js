// Why a group is stuck, and what to do about it.

/** @import { GroupRow, Obstacle } from "./wire.d.ts" */
import { h } from "./dom.js";
import { badge, storyLink } from "./widgets.js";
import { words } from "./words/index.js";

/** @param {Obstacle} obstacle */
function cause(obstacle) {
  switch (obstacle.kind) {
    case "unreadable":
      return words.obstacles.unreadable.cause(obstacle.topic);
    case "blockedInOrder":
      return words.obstacles.blockedInOrder.cause(obstacle, obstacle.clientId);
    case "unfinished":
      return words.obstacles.unfinished.cause(obstacle);
    default:
      return words.obstacles[obstacle.kind].cause;
  }
}

/** @param {Obstacle} obstacle */
export const explanation = (obstacle) => [
  h(
    "p",
    {},
    cause(obstacle),
    "messageId" in obstacle && [" ", storyLink(obstacle.messageId, obstacle.topic, words.seeMessage)],
  ),
  h("p", { class: "remedy" }, words.obstacles[obstacle.kind].remedy),
];

/** @param {GroupRow} group */
export function stateBadges({ obstacles, members }) {
  const kinds = [...new Set(obstacles.map((it) => it.kind))];
  if (kinds.length) return kinds.map((kind) => badge("bad", words.obstacles[kind].name));
  return [members ? badge("good", words.consuming) : h("span", { class: "badge plain master-only" }, words.offline)];
}
