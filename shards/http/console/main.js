// The frame around the pages: navigation, preferences, and whether the broker answers.

/** @import { Content } from "./dom.js" */
/** @import { Visit } from "./live.js" */
/** @import { Status } from "./wire.d.ts" */
import { ask, reasonFor } from "./api.js";
import { closeDialog } from "./dialog.js";
import { h, show, visible } from "./dom.js";
import { clock, duration } from "./format.js";
import { FAST_MS, poll } from "./live.js";
import { exchangePage, exchangesPage, queuePage, queuesPage } from "./pages/amqp.js";
import { groupPage, groupsPage } from "./pages/groups.js";
import { overviewPage } from "./pages/overview.js";
import { pendingPage } from "./pages/pending.js";
import { searchPage } from "./pages/search.js";
import { topicPage, topicsPage } from "./pages/topics.js";
import { currentRoute, href } from "./route.js";
import { badge } from "./widgets.js";
import { language, switchLanguage, words } from "./words/index.js";

const STATUS_PATIENCE_MS = 5000;

/** @typedef {[section: keyof typeof words.sections, make: (visit: Visit) => Content]} Page */
/** @type {Page} */
const OVERVIEW = ["overview", overviewPage];
/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["topics", ["topics", topicsPage]],
  ["topic", ["topics", topicPage]],
  ["groups", ["groups", groupsPage]],
  ["group", ["groups", groupPage]],
  ["queues", ["queues", queuesPage]],
  ["queue", ["queues", queuePage]],
  ["exchanges", ["queues", exchangesPage]],
  ["exchange", ["queues", exchangePage]],
  ["search", ["search", searchPage]],
  ["pending", ["pending", pendingPage]],
]);

const navigation = h("nav");
const identity = h("div", { class: "identity" });
const banners = h("div", { class: "banners", role: "alert" });
const main = h("main", { class: "stack" });
const footer = h("footer");

/** @type {Status | undefined} */
let status;
let answeredMs = 0;
/** @type {((status: Status) => void)[]} */
let watchers = [];
let visit = new AbortController();

function navigate() {
  visit.abort();
  visit = new AbortController();
  watchers = [];
  closeDialog();
  const { page, query } = currentRoute();
  const [section, make] = PAGES.get(page) ?? OVERVIEW;
  const links = Object.entries(words.sections).map(([name, label]) =>
    h("a", { href: href(name), "aria-current": name === section && "page" }, label),
  );
  show(navigation, links);
  document.title = visible(`${query.get("name") ?? words.sections[section]} · Kerolox`);
  /** @type {Visit["onStatus"]} */
  const onStatus = (draw) => {
    watchers.push(draw);
    if (status) draw(status);
  };
  main.replaceChildren();
  show(main, make({ query, signal: visit.signal, onStatus }));
}

/** @param {string | null} failure */
function drawFrame(failure) {
  const isSlave = status?.role === "slave";
  document.body.classList.toggle("slave", isSlave);
  document.body.classList.toggle("unreachable", failure !== null);
  const problems = status?.problems.length ?? 0;
  show(
    identity,
    status && [h("b", {}, status.broker), h("small", {}, `${status.cluster} · ${words.roles[status.role]}`)],
    problems > 0 && h("a", { href: href("overview") }, badge("bad", words.problemCount(problems))),
    failure === null ? badge("good", words.live) : badge("bad", words.notLive),
  );
  const since = answeredMs > 0 && h("small", {}, words.shownAsOf(clock(answeredMs)));
  show(
    banners,
    failure !== null && h("p", { class: "notice bad" }, h("b", {}, words.unreachable), " ", failure, since),
    isSlave && h("p", { class: "notice warn" }, status?.master ? words.slaveOf(status.master) : words.slaveAlone),
  );
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  show(footer, status && words.footer(status.version, duration(status.nowMs - status.startedMs), zone));
}

async function checkStatus() {
  try {
    status = await ask("status", {}, STATUS_PATIENCE_MS);
    answeredMs = Date.now();
    for (const draw of watchers) draw(status);
    drawFrame(null);
  } catch (error) {
    drawFrame(reasonFor(error));
  }
}

/** A choice that is the same as the system's is forgotten, so that the page follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (localStorage.getItem("theme") || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", wanted === system ? "" : wanted);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

document.documentElement.lang = language;
applyTheme();
const header = h(
  "header",
  { class: "top" },
  h("a", { class: "brand", href: href("overview") }, h("img", { src: "icon.svg", alt: "" }), "Kerolox"),
  navigation,
  identity,
  h("button", { type: "button", class: "quiet", onclick: switchLanguage }, words.otherLanguage),
  h("button", { type: "button", class: "quiet theme", title: words.theme, onclick: switchTheme }),
);
document.body.append(header, banners, main, footer);
addEventListener("hashchange", navigate);
navigate();
poll(new AbortController().signal, FAST_MS, checkStatus);
