// The parts that pages are made of.

/** @import { Attributes, Content } from "./dom.js" */
/** @import { Visit } from "./live.js" */
/** @import { Listing, Page } from "./wire.d.ts" */
import { h } from "./dom.js";
import { count } from "./format.js";
import { live, refresh } from "./live.js";
import { amendRoute, currentRoute, href } from "./route.js";
import { words } from "./words/index.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 200;

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {Content} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {string} name */
export const topicLink = (name) => h("a", { href: href("topic", { name }) }, name);

/** @param {string} name */
export const groupLink = (name) => h("a", { href: href("group", { name }) }, name);

/** @type {(id: string, topic: string, label?: string) => HTMLElement} */
export const storyLink = (id, topic, label) =>
  h("a", { href: href("search", { text: id, topic }), class: label ? "" : "id", title: id }, label ?? id);

/**
 * A button that leads to a change. A slave shows none.
 * @type {(label: string, onclick: () => void) => HTMLElement}
 */
export const action = (label, onclick) => h("button", { type: "button", class: "master-only", onclick }, label);

/** @type {(title: Content, ...tools: Content[]) => HTMLElement} */
export const heading = (title, ...tools) =>
  h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "tools" }, ...tools));

/** @type {(title: string, content: Content, aside?: Content) => HTMLElement} */
export const card = (title, content, aside) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);

/** @type {(kind: "tiles" | "facts", entries: [string, Content][]) => HTMLElement} */
export const definitions = (kind, entries) =>
  h(
    "dl",
    { class: kind },
    entries.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * A form that stays on the page.
 * @type {(attributes: Attributes, submit: () => unknown, ...content: Content[]) => HTMLFormElement}
 */
export function form(attributes, submit, ...content) {
  const element = h("form", attributes, ...content);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}

/**
 * Links of which one is the current choice.
 * @param {[label: string, address: string, isCurrent: boolean][]} choices
 */
export const tabs = (choices) =>
  h(
    "div",
    { class: "tabs" },
    choices.map(([label, address, isCurrent]) => h("a", { href: address, "aria-current": String(isCurrent) }, label)),
  );

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Content, kind?: "number" | "tight" | "text"]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {Column<Row>[]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (!rows.length) return empty(whenEmpty);
  const titles = columns.map(([title, , kind = ""]) => h("th", { class: kind, scope: "col" }, title));
  /** @param {Row} row */
  const cells = (row) => columns.map(([, cell, kind = ""]) => h("td", { class: kind }, cell(row)));
  const lines = rows.map((row) => h("tr", {}, cells(row)));
  return h("div", { class: "rows" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines)));
}

/** @param {Page<unknown>} page */
export const extent = ({ rows, total }, skip = 0) =>
  rows.length > 0 && h("small", {}, words.extent(count(skip + 1), count(skip + rows.length), count(total)));

/**
 * A box whose text is kept in the address under `name`, for a list to narrow itself by.
 * @type {(query: URLSearchParams, name: string, label: string) => HTMLElement}
 */
export function filterBox(query, name, label) {
  const box = h("input", { type: "search", value: query.get(name) ?? "", placeholder: label, "aria-label": label });
  let timer = 0;
  box.addEventListener("input", () => {
    amendRoute({ [name]: box.value.trim(), skip: 0 });
    clearTimeout(timer);
    timer = window.setTimeout(refresh, TYPING_PAUSE_MS);
  });
  return box;
}

/**
 * A list that the broker filters and pages, and the box that filters it.
 * @template Row
 * @param {Visit} visit
 * @param {(listing: Listing) => Promise<Page<Row>>} load
 * @param {(rows: Row[]) => Content} draw
 */
export function listing({ query, signal }, load, draw) {
  /** @type {(label: string, skip: number, disabled: boolean) => HTMLElement} */
  const turn = (label, skip, disabled) => {
    const onclick = () => {
      amendRoute({ skip });
      refresh();
    };
    return h("button", { type: "button", disabled, onclick }, label);
  };
  const list = live(signal, async () => {
    const { query } = currentRoute();
    const skip = Math.max(Number.parseInt(query.get("skip") ?? "", 10) || 0, 0);
    const page = await load({
      filter: query.get("filter") ?? "",
      internal: query.has("internal"),
      skip,
      limit: PAGE_ROWS,
    });
    const turns = (skip > 0 || page.total > PAGE_ROWS) && [
      turn(words.previous, Math.max(Math.min(skip, page.total) - PAGE_ROWS, 0), skip === 0),
      turn(words.next, skip + PAGE_ROWS, skip + PAGE_ROWS >= page.total),
    ];
    return [h("section", { class: "card" }, draw(page.rows)), h("div", { class: "tools" }, extent(page, skip), turns)];
  });
  return { filter: filterBox(query, "filter", words.filter), list };
}
