// The lists of AMQP's queues and exchanges, and one of each.

/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { AmqpListing, AmqpName, AmqpQueueRow, Binding, ExchangeRow, Page } from "../wire.d.ts" */
import { dropMessages } from "../actions.js";
import { ask } from "../api.js";
import { h, oneLine } from "../dom.js";
import { bytes, count, NOTHING } from "../format.js";
import { live } from "../live.js";
import { currentRoute, href } from "../route.js";
import {
  action,
  badge,
  card,
  definitions,
  extent,
  filterBox,
  heading,
  listing,
  table,
  tabs,
  topicLink,
} from "../widgets.js";
import { words } from "../words/index.js";

const DEFAULT_VHOST = "/";

/** @type {(page: "queue" | "exchange", vhost: string, name: string) => HTMLElement} */
const link = (page, vhost, name) => h("a", { class: "name", href: href(page, { vhost, name }) }, oneLine(name));

/** @type {(query: URLSearchParams) => AmqpName} */
const named = (query) => ({ vhost: query.get("vhost") ?? DEFAULT_VHOST, name: query.get("name") ?? "" });

/** @type {(id: AmqpName) => Content} */
const title = ({ vhost, name }) => [h("span", { class: "name" }, oneLine(name)), h("small", {}, oneLine(vhost))];

/** @param {AmqpQueueRow | ExchangeRow} row */
function flags(row) {
  const set = Object.entries(words.flags).filter(([flag]) => Reflect.get(row, flag));
  return set.length ? set.map(([, label]) => badge("plain", label)) : NOTHING;
}

/** @type {(values: Record<string, string | null>) => HTMLElement[]} */
const pairs = (values) =>
  Object.entries(values).map(([name, value]) =>
    h("div", {}, h("code", {}, oneLine(value === null ? name : `${name}=${value}`))),
  );

/** @param {AmqpQueueRow} queue */
function unusualArguments(queue) {
  const { "x-queue-type": type, ...others } = queue.arguments;
  const shown = pairs(type === "classic" ? others : queue.arguments);
  return shown.length ? shown : NOTHING;
}

/** @param {ExchangeRow} exchange */
const alternate = ({ vhost, alternate }) => (alternate ? link("exchange", vhost, alternate) : NOTHING);

/** @param {ExchangeRow} exchange */
const topic = ({ topic }) => (topic ? topicLink(topic) : NOTHING);

/** @type {(label: string, vhost: string, page: Page<Binding>) => HTMLElement} */
function bindings(label, vhost, page) {
  /** @param {Binding} it */
  const headers = (it) => {
    const wanted = pairs(it.headers);
    if (wanted.length > 1) return [h("small", {}, it.matchesAny ? words.anyOf : words.allOf), wanted];
    return wanted.length ? wanted : NOTHING;
  };
  const rows = table(page.rows, words.noBindings, [
    [words.exchange, (it) => link("exchange", vhost, it.source)],
    [words.routingKey, (it) => (it.key ? h("code", {}, oneLine(it.key)) : NOTHING)],
    [words.headers, headers],
    [
      words.destination,
      (it) =>
        it.isToExchange
          ? [link("exchange", vhost, it.destination), " ", badge("plain", words.exchange)]
          : link("queue", vhost, it.destination),
    ],
  ]);
  return card(label, rows, extent(page));
}

/**
 * @template Row
 * @param {Visit} visit
 * @param {"queues" | "exchanges"} page
 * @param {(listing: AmqpListing) => Promise<Page<Row>>} load
 * @param {(rows: Row[]) => Content} draw
 */
function listPage(visit, page, load, draw) {
  const { filter, list } = listing(
    visit,
    ({ internal, ...wanted }) => load({ ...wanted, vhost: currentRoute().query.get("vhost") }),
    draw,
  );
  const choice = tabs([
    [words.queues, href("queues"), page === "queues"],
    [words.exchanges, href("exchanges"), page === "exchanges"],
  ]);
  return [heading(words.amqpTitles[page], filterBox(visit.query, "vhost", words.onlyVhost), filter, choice), list];
}

/** @type {(visit: Visit) => Content} */
export const queuesPage = (visit) =>
  listPage(
    visit,
    "queues",
    (wanted) => ask("queues", wanted),
    (rows) =>
      table(rows, words.noQueues, [
        [words.queue, (it) => link("queue", it.vhost, it.name)],
        [words.vhost, (it) => oneLine(it.vhost)],
        [words.features, flags],
        [words.arguments, unusualArguments],
        [words.ready, (it) => count(it.ready), "number"],
        [words.unacknowledged, (it) => count(it.unacknowledged), "number"],
        [words.consumers, (it) => count(it.consumers), "number"],
        [words.onDisk, (it) => bytes(it.storedBytes), "number"],
      ]),
  );

/** @type {(visit: Visit) => Content} */
export const exchangesPage = (visit) =>
  listPage(
    visit,
    "exchanges",
    (wanted) => ask("exchanges", wanted),
    (rows) =>
      table(rows, words.noExchanges, [
        [words.exchange, (it) => link("exchange", it.vhost, it.name)],
        [words.vhost, (it) => oneLine(it.vhost)],
        [words.exchangeType, (it) => it.type, "tight"],
        [words.features, flags],
        [words.alternate, alternate],
        [words.topic, topic],
        [words.bindings, (it) => count(it.bindings), "number"],
      ]),
  );

/** @type {(visit: Visit) => Content} */
export function queuePage({ query, signal }) {
  const id = named(query);
  return live(signal, async () => {
    const queue = await ask("queue", id);
    return [
      heading(
        title(id),
        action(words.drops.purgeQueue.label, () => dropMessages(queue, "purgeQueue")),
        action(words.drops.deleteQueue.label, () => dropMessages(queue, "deleteQueue")),
      ),
      definitions("tiles", [
        [words.ready, count(queue.ready)],
        [words.unacknowledged, count(queue.unacknowledged)],
        [words.consumers, count(queue.consumers)],
        [words.onDisk, bytes(queue.storedBytes)],
        [words.features, flags(queue)],
      ]),
      h(
        "div",
        { class: "split" },
        bindings(words.bindingsTo, id.vhost, queue.incoming),
        card(
          words.arguments,
          table(Object.entries(queue.arguments), NOTHING, [
            [words.argument, ([name]) => h("code", {}, name)],
            [words.value, ([, value]) => oneLine(value)],
          ]),
        ),
      ),
    ];
  });
}

/** @type {(visit: Visit) => Content} */
export function exchangePage({ query, signal }) {
  const id = named(query);
  const state = live(signal, async () => {
    const exchange = await ask("exchange", id);
    return [
      definitions("tiles", [
        [words.exchangeType, exchange.type],
        [words.bindings, count(exchange.bindings)],
        [words.alternate, alternate(exchange)],
        [words.topic, topic(exchange)],
        [words.features, flags(exchange)],
      ]),
      bindings(words.bindingsFrom, id.vhost, exchange.outgoing),
      exchange.incoming.total > 0 && bindings(words.bindingsTo, id.vhost, exchange.incoming),
    ];
  });
  return [heading(title(id)), state];
}
