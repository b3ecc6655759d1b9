// What is wrong, and then how the broker is doing.

/** @import { Series } from "../chart.js" */
/** @import { Content } from "../dom.js" */
/** @import { Visit } from "../live.js" */
/** @import { GroupRow, Sample, Status } from "../wire.d.ts" */
import { ask } from "../api.js";
import { chart } from "../chart.js";
import { h, show } from "../dom.js";
import { bytes, compact, count, duration, latency, percent } from "../format.js";
import { FAST_MS, live } from "../live.js";
import { explanation, stateBadges } from "../obstacles.js";
import { href } from "../route.js";
import { badge, card, definitions, groupLink, table, tabs } from "../widgets.js";
import { words } from "../words/index.js";
import { groupTable } from "./groups.js";

/** Of those that are furthest behind. */
const GROUPS_EXAMINED = 200;
const GROUPS_SHOWN = 5;
const SPANS_MINUTES = [1, 5, 15];
const DEFAULT_SPAN_MINUTES = 5;
const HISTORY_SAMPLES = 900;
/** With more cores than this, only the busiest and the mean have lines. */
const CORES_DRAWN = 8;

/** @type {(visit: Visit) => Content} */
export function overviewPage({ query, signal, onStatus }) {
  const problems = h("div", { class: "stack" });
  const tiles = h("div");
  const replicas = h("div");
  const behind = h("div");
  onStatus((status) => {
    show(
      problems,
      status.problems.map((it) => h("p", { class: "notice bad problem" }, h("b", {}, words.problem), " ", it)),
    );
    show(tiles, totals(status));
    show(replicas, status.replicas.length > 0 && replicaTable(status));
  });
  const stuck = live(signal, async () => {
    const { rows, total } = await ask("groups", { limit: GROUPS_EXAMINED });
    show(behind, groupTable(rows.slice(0, GROUPS_SHOWN)));
    return stuckGroups(rows, total);
  });
  const nodes = live(signal, async () =>
    table(await ask("nodes", {}), words.noNodes, [
      [words.broker, (it) => [it.broker, " ", h("small", {}, it.cluster)]],
      [words.role, (it) => (it.brokerId ? words.slaveNumber(it.brokerId) : words.master), "tight"],
      [words.address, (it) => it.address, "tight"],
    ]),
  );

  const minutes = SPANS_MINUTES.find((it) => it === Number(query.get("minutes"))) ?? DEFAULT_SPAN_MINUTES;
  const spans = tabs(
    SPANS_MINUTES.map((it) => [duration(it * 60_000), href("overview", { minutes: it }), it === minutes]),
  );
  const allGroups = h("a", { href: href("groups") }, words.allGroups);
  return [
    problems,
    stuck,
    tiles,
    h("div", { class: "heading" }, h("h2", {}, words.activity), spans),
    charts(signal, minutes * 60_000),
    h("div", { class: "split" }, card(words.furthestBehind, behind, allGroups), card(words.cluster, [nodes, replicas])),
  ];
}

/** @type {(groups: GroupRow[], total: number) => Content} */
function stuckGroups(groups, total) {
  const stuck = groups.filter((it) => it.obstacles.length > 0);
  if (!stuck.length) {
    const verdict = total > groups.length ? words.noneStuckOf(count(groups.length)) : words.noneStuck;
    return h("p", { class: "notice good master-only" }, verdict);
  }
  const entries = stuck.slice(0, GROUPS_SHOWN).map((it) => {
    const lag = it.lag > 0 && h("small", {}, words.behindBy(count(it.lag), duration(it.lagMs)));
    const who = h("div", {}, h("h3", {}, groupLink(it.group), stateBadges(it)), lag);
    return h("li", {}, who, h("div", {}, it.obstacles.slice(0, 1).flatMap(explanation)));
  });
  const more = stuck.length > GROUPS_SHOWN && h("a", { href: href("groups") }, words.allGroups);
  return card(words.stuckCount(stuck.length), h("ul", { class: "stuck" }, entries), more);
}

/** @param {Status} status */
function totals(status) {
  /** @type {(value: number, address: string) => Content} */
  const link = (value, address) => h("a", { href: address }, count(value));
  return definitions("tiles", [
    [words.sections.topics, link(status.topics, href("topics"))],
    [words.sections.groups, link(status.groups, href("groups"))],
    [words.connections, count(status.cores.reduce((sum, it) => sum + it.connections, 0))],
    [words.held.timer, link(status.pendingTimers, href("pending"))],
    [words.held.transaction, link(status.pendingTransactions, href("pending", { kind: "transaction" }))],
    [words.failedSends, count(status.traffic.failedSends)],
    [words.deniedRequests, count(status.traffic.deniedRequests)],
  ]);
}

/** @param {Status} status */
const replicaTable = ({ replicas, role }) =>
  table(replicas, "", [
    [words.replica, (it) => words.slaveNumber(it.brokerId)],
    [
      words.state,
      ({ isConnected, isInSync }) => {
        if (!isConnected) return badge("bad", words.disconnected);
        // Such a master waits for nobody, so it counts nobody as in sync.
        if (role === "asyncMaster") return badge("good", words.following);
        return isInSync ? badge("good", words.inSync) : badge("warn", words.catchingUp);
      },
    ],
    [words.behind, (it) => bytes(it.behindBytes), "number"],
  ]);

/** @type {(cores: number) => Series[]} */
function coreSeries(cores) {
  if (cores <= CORES_DRAWN) {
    return Array.from({ length: cores }, (_, core) => ({
      name: `#${core}`,
      value: (it) => it.coreLoads[core] ?? null,
    }));
  }
  return [
    { name: words.busiest, value: (it) => Math.max(...it.coreLoads) },
    { name: words.mean, value: (it) => it.coreLoads.reduce((sum, load) => sum + load, 0) / cores },
  ];
}

/** @type {(signal: AbortSignal, spanMs: number) => Content} */
function charts(signal, spanMs) {
  const throughput = chart(words.throughput, compact, 10);
  const waits = chart(words.sendLatency, latency, 1000);
  const cores = chart(words.coreLoad, percent, 1);
  const disk = chart(words.disk, percent, 1);
  const grid = h("div", { class: "charts" }, throughput.element, waits.element, cores.element, disk.element);
  /** @type {Sample[]} */
  let history = [];
  const load = async () => {
    const fresh = await ask("history", { afterMs: history.at(-1)?.timeMs ?? 0 });
    history = [...history, ...fresh].slice(-HISTORY_SAMPLES);
    throughput.draw(history, spanMs, [
      { name: words.in, value: (it) => it.messagesIn, note: (it) => `${bytes(it.bytesIn)}/s` },
      { name: words.out, value: (it) => it.messagesOut, note: (it) => `${bytes(it.bytesOut)}/s` },
    ]);
    waits.draw(history, spanMs, [
      { name: "p50 ≤", value: (it) => it.sendP50Us },
      { name: "p99 ≤", value: (it) => it.sendP99Us },
    ]);
    cores.draw(history, spanMs, coreSeries(history.at(-1)?.coreLoads.length ?? 0));
    disk.draw(history, spanMs, [
      {
        name: words.used,
        value: ({ disk }) => (disk.totalBytes ? 1 - disk.freeBytes / disk.totalBytes : null),
        note: ({ disk }) => words.freeOf(bytes(disk.freeBytes), bytes(disk.totalBytes)),
      },
    ]);
    return grid;
  };
  return live(signal, load, FAST_MS);
}
