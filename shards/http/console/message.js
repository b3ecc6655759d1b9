// A message, as a row and in full.

/** @import { Content } from "./dom.js" */
/** @import { Column } from "./widgets.js" */
/** @import { Message } from "./wire.d.ts" */
import { h } from "./dom.js";
import { bytes, count, date, NOTHING } from "./format.js";
import { definitions, storyLink, topicLink } from "./widgets.js";
import { words } from "./words/index.js";

const EXCERPT_LENGTH = 200;

/** @param {Message} message */
const keysOf = ({ keys }) => keys.join(" ") || NOTHING;

/** @param {Message} message */
const excerpt = ({ body }) => h("code", {}, body.slice(0, EXCERPT_LENGTH));

/** @type {Column<Message>[]} */
export const MESSAGE_COLUMNS = [
  [words.stored, (it) => date(it.storedMs), "tight"],
  [words.id, (it) => storyLink(it.id, it.topic, `…${it.id.slice(-10)}`), "tight"],
  [words.tag, (it) => it.tag ?? NOTHING],
  [words.key, keysOf],
  [words.body, excerpt, "text"],
];

/** @param {Message} message */
export const messageSummary = (message) =>
  definitions("facts", [
    [words.topic, message.topic],
    [words.id, h("code", {}, message.id)],
    [words.key, keysOf(message)],
    [words.body, excerpt(message)],
  ]);

/** @type {(message: Message) => Content} */
export function messageDetails(message) {
  const properties = Object.entries(message.properties);
  return [
    definitions("facts", [
      [words.topic, topicLink(message.topic)],
      [words.queueAndOffset, `${message.queue} / ${message.offset === null ? NOTHING : count(message.offset)}`],
      [words.tag, message.tag ?? NOTHING],
      [words.key, keysOf(message)],
      [words.sender, message.sender],
      [words.size, bytes(message.storedBytes)],
      [words.offsetId, h("code", {}, message.offsetId)],
    ]),
    h("pre", {}, message.body),
    message.isBodyCut && h("small", {}, words.bodyCut),
    properties.length > 0 && h("details", {}, h("summary", {}, words.properties), definitions("facts", properties)),
  ];
}
