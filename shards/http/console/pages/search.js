// Finds messages, and tells each one's story.

/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { Tone } from "../widgets.js" */
/** @import { Step, Story } from "../wire.d.ts" */
import { ask } from "../api.js";
import { h } from "../dom.js";
import { clock, date } from "../format.js";
import { live, refresh } from "../live.js";
import { messageDetails } from "../message.js";
import { href } from "../route.js";
import { card, empty, field, form, groupLink, heading } from "../widgets.js";
import { words } from "../words/index.js";

/** A search reads the disk, so it is repeated only when asked for. */
const NEVER_MS = 2 ** 31 - 1;

/** @type {Partial<Record<Step["event"], Tone>>} */
const TONES = {
  committed: "good",
  delivered: "good",
  redriven: "good",
  undecided: "warn",
  waiting: "warn",
  retried: "warn",
  cancelled: "bad",
  rolledBack: "bad",
  deadLettered: "bad",
};

/** @type {(visit: Visit) => Content} */
export function searchPage({ query, signal }) {
  const [text, topic] = [query.get("text") ?? "", query.get("topic") ?? ""];
  const textBox = h("input", { value: text, required: true, spellcheck: "false" });
  const topicBox = h("input", { value: topic, placeholder: words.anyTopic, spellcheck: "false" });
  const submit = () => {
    const address = href("search", { text: textBox.value.trim(), topic: topicBox.value.trim() });
    if (address === location.hash) refresh();
    else location.hash = address;
  };
  const load = async () => {
    const stories = await ask("find", { text, topic: topic || null });
    return stories.length
      ? [stories.map(storyCard), h("small", {}, words.shownAsOf(clock(Date.now())))]
      : empty(words.notFound);
  };
  const button = h("button", { class: "primary" }, words.search);
  return [
    heading(words.sections.search),
    form({ class: "search" }, submit, field(words.keyOrId, textBox), field(words.topic, topicBox), button),
    text ? live(signal, load, NEVER_MS) : empty(words.searchHint),
  ];
}

/** @param {Step} step */
function detailOf(step) {
  if (step.event === "delivered") return words.deliveredNote;
  const attempt = step.event === "retried" && words.attempt(step.attempt);
  const deliveries = step.event === "leased" && words.attempt(step.deliveries);
  const due = "dueMs" in step && step.dueMs !== null && words.dueAt(date(step.dueMs));
  return [attempt, deliveries, due].filter(Boolean).join(" · ");
}

/** @param {Story} story */
function storyCard({ message, steps }) {
  const entries = steps.map((step) =>
    h(
      "li",
      { class: TONES[step.event] ?? "plain" },
      h("div", {}, h("b", {}, words.events[step.event]), step.group && [" · ", groupLink(step.group)]),
      h(
        "small",
        {},
        [step.timeMs === null ? words.asOfNow : date(step.timeMs), detailOf(step)].filter(Boolean).join(" · "),
      ),
    ),
  );
  const timeline = h("ol", { class: "timeline" }, entries);
  return card(
    message.id,
    h("div", { class: "story" }, timeline, h("div", { class: "stack" }, messageDetails(message))),
  );
}
