// Everything that changes the broker.

/** @import { AmqpQueueRow, Group, Message, Moved, Target } from "./wire.d.ts" */
import { ask, MAX_ROWS } from "./api.js";
import { openDialog, submitButton } from "./dialog.js";
import { h, oneLine, show } from "./dom.js";
import { count, date } from "./format.js";
import { messageSummary } from "./message.js";
import { field, storyLink, table } from "./widgets.js";
import { words } from "./words/index.js";

const HOUR_MS = 3_600_000;

/** @param {string} topic */
export function send(topic) {
  const body = h("textarea", { rows: 5, required: true });
  const tag = h("input");
  const key = h("input");
  openDialog({
    title: words.sendTest,
    content: [
      h("p", {}, words.sendWarning(topic)),
      field(words.body, body),
      h("div", { class: "pair" }, field(words.tag, tag), field(words.key, key)),
    ],
    button: submitButton(words.send, "primary"),
    async submit() {
      const { id } = await ask("send", { topic, body: body.value, tag: tag.value || null, key: key.value || null });
      return [words.sentAs, " ", storyLink(id, topic)];
    },
  });
}

/** @param {Moved[]} moves */
function effectOf(moves) {
  /** @param {number} direction */
  const total = (direction) => count(moves.reduce((sum, it) => sum + Math.max((it.to - it.from) * direction, 0), 0));
  return words.resetEffect(total(-1), total(1));
}

/** @param {Group} group */
export function reset({ group, topics }) {
  const topic = h(
    "select",
    { required: true },
    // A retry topic sorts first, and is seldom the one that is meant.
    topics.toSorted((a, b) => +a.startsWith("%") - +b.startsWith("%")).map((it) => h("option", { value: it }, it)),
  );
  const targets = Object.entries(words.targets).map(([value, label]) => h("option", { value }, label));
  const target = h("select", {}, targets);
  const time = h("input", {
    type: "datetime-local",
    step: 1,
    required: true,
    value: date(Date.now() - HOUR_MS).replace(" ", "T"),
  });
  const preview = h("div", { class: "stack" });
  const button = submitButton(words.preview, "primary");
  let isRehearsed = false;

  /** @param {Moved[] | null} moves */
  const showRehearsal = (moves) => {
    isRehearsed = moves !== null;
    time.disabled = target.value !== "time";
    button.className = isRehearsed ? "danger" : "primary";
    show(button, isRehearsed ? words.resetOffsets : words.preview);
    show(
      preview,
      moves && [
        h("p", { class: "notice warn" }, effectOf(moves), h("small", {}, words.nothingChangedYet)),
        table(moves, words.noQueues, [
          [words.queue, (it) => it.queue],
          [words.offsetNow, (it) => count(it.from), "number"],
          [words.offsetAfter, (it) => count(it.to), "number"],
        ]),
      ],
    );
  };
  for (const control of [topic, target, time]) control.addEventListener("input", () => showRehearsal(null));
  // A double click on Preview must not confirm it too.
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());

  openDialog({
    title: words.resetOf(group),
    content: [
      field(words.topic, topic),
      h("div", { class: "pair" }, field(words.moveTo, target), field(words.time, time)),
      preview,
    ],
    button,
    async submit() {
      const to = target.value === "time" ? { time: Date.parse(time.value) } : /** @type {Target} */ (target.value);
      const moves = await ask("reset", { group, topic: topic.value, to, rehearsal: !isRehearsed });
      if (isRehearsed) return [words.resetDone, h("small", {}, effectOf(moves))];
      showRehearsal(moves);
      return null;
    },
  });
}

/** @type {(group: string, waiting: number) => void} */
export function redrive(group, waiting) {
  const most = Math.min(waiting, MAX_ROWS);
  const limit = h("input", { type: "number", min: 1, max: most, value: most, required: true });
  openDialog({
    title: words.redriveTitle,
    content: [h("p", {}, words.redriveWarning(group)), field(words.howMany, limit)],
    button: submitButton(words.redrive),
    async submit() {
      const { rows, total } = await ask("redrive", { group, limit: limit.valueAsNumber });
      return words.redriven(count(rows.length), count(total));
    },
  });
}

/** @type {(message: Message, ending: "cancel" | "commit" | "rollBack") => void} */
export function endHold(message, ending) {
  const { label, warning, done } = words.endings[ending];
  const { offsetId } = message;
  openDialog({
    title: label,
    content: [h("p", {}, warning), messageSummary(message)],
    button: submitButton(label),
    async submit() {
      await (ending === "cancel"
        ? ask("cancel", { offsetId })
        : ask("resolve", { offsetId, commit: ending === "commit" }));
      return done;
    },
  });
}

/** @type {(queue: AmqpQueueRow, op: "purgeQueue" | "deleteQueue") => void} */
export function dropMessages({ vhost, name, ready, unacknowledged }, op) {
  const { label, warning, done } = words.drops[op];
  const atStake = op === "purgeQueue" ? ready : ready + unacknowledged;
  openDialog({
    title: label,
    content: h("p", {}, warning(oneLine(name), oneLine(vhost), count(atStake))),
    button: submitButton(label),
    async submit() {
      const { messages } = await ask(op, { vhost, name });
      return done(count(messages));
    },
  });
}
