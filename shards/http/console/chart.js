// A line chart over time. Its legend has the newest values, or those under the pointer.

/** @import { Sample } from "./wire.d.ts" */
import { h, show, svg } from "./dom.js";
import { clock, NOTHING } from "./format.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {(sample: Sample) => number | null} value
 * @property {(sample: Sample) => string} [note] Follows the value in the legend.
 */

const COLOURS = 8;
/** Samples that are further apart are not joined. */
const GAP_MS = 5000;
/** The side of the square that lines are drawn in, which is then stretched. */
const SIDE = 1000;
const LEVELS = [0, 0.5, 1];
const TIME_TICKS = 5;

/**
 * A round number that is no less, and whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}

/**
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {number} leastTop The axis reaches at least so far.
 */
export function chart(title, format, leastTop) {
  const legend = h("div", { class: "legend" });
  const pointedTime = h("small");
  const plot = svg("svg", { class: "plot", role: "img", "aria-label": title });
  const element = h("section", { class: "card chart" }, h("header", {}, h("h2", {}, title), pointedTime), legend, plot);
  /** @type {number | null} */
  let pointer = null;
  let redraw = () => {};
  /** @param {number | null} fraction */
  const point = (fraction) => {
    pointer = fraction;
    redraw();
  };
  element.addEventListener("pointerleave", () => point(null));
  element.addEventListener("pointermove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    point((event.clientX - left) / width);
  });

  /** @type {(history: Sample[], spanMs: number, series: Series[]) => void} */
  const draw = (history, spanMs, series) => {
    redraw = () => draw(history, spanMs, series);
    const startMs = (history.at(-1)?.timeMs ?? Date.now()) - spanMs;
    const samples = history.filter((it) => it.timeMs >= startMs);
    const top = roundUp(Math.max(leastTop, ...series.flatMap(({ value }) => samples.map((it) => value(it) ?? 0))));
    /** @param {Sample} sample */
    const across = (sample) => (sample.timeMs - startMs) / spanMs;
    const pointed = samples.find((it) => pointer !== null && pointer >= 0 && across(it) >= pointer);
    const told = pointed ?? samples.at(-1);

    const lines = series.map(({ value }, index) => {
      const runs = unbroken(samples, value).map((run) =>
        run.map((it) => [Math.round(across(it) * SIDE), Math.round((1 - (value(it) ?? 0) / top) * SIDE)]),
      );
      const areas = runs.map((run) => `M${run[0]?.[0]},${SIDE} ${run.join(" ")}V${SIDE}`);
      return svg(
        "g",
        { class: `series-${index % COLOURS}` },
        svg("path", { class: "area", d: areas.join("") }),
        // The step of no length makes a dot of a lone sample.
        svg("path", { class: "line", d: runs.map((run) => `M${run.join(" ")}h0`).join("") }),
      );
    });
    const cursorX = pointed && `${across(pointed) * 100}%`;
    show(
      plot,
      axes(startMs, spanMs, (level) => format(top * level)),
      svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, lines),
      cursorX && svg("line", { class: "cursor", x1: cursorX, x2: cursorX, y2: "100%" }),
    );
    show(pointedTime, pointed && clock(pointed.timeMs));
    show(
      legend,
      series.map(({ name, value, note }, index) => {
        const figure = (told && value(told)) ?? null;
        const parts = [
          h("b", {}, figure === null ? NOTHING : format(figure)),
          told && note && h("small", {}, note(told)),
        ];
        return h("span", { class: `series-${index % COLOURS}` }, name, parts);
      }),
    );
  };
  return { element, draw };
}

/** @type {(samples: Sample[], value: Series["value"]) => Sample[][]} */
function unbroken(samples, value) {
  /** @type {Sample[][]} */
  const runs = [];
  let lastMs = -Infinity;
  for (const sample of samples.filter((it) => value(it) !== null)) {
    if (sample.timeMs - lastMs > GAP_MS) runs.push([]);
    runs.at(-1)?.push(sample);
    lastMs = sample.timeMs;
  }
  return runs;
}

/** @type {(startMs: number, spanMs: number, label: (level: number) => string) => SVGElement} */
function axes(startMs, spanMs, label) {
  const levels = LEVELS.map((level) => {
    const y = `${(1 - level) * 100}%`;
    return [svg("line", { x2: "100%", y1: y, y2: y }), svg("text", { class: "level", x: -8, y }, label(level))];
  });
  const stepMs = spanMs / TIME_TICKS;
  const times = Array.from({ length: TIME_TICKS }, (_, index) => {
    const ms = (Math.ceil(startMs / stepMs) + index) * stepMs;
    const text = stepMs < 60_000 ? clock(ms) : clock(ms).slice(0, -3);
    return svg("text", { class: "time", x: `${((ms - startMs) / spanMs) * 100}%`, y: "100%", dy: 17 }, text);
  });
  return svg("g", { class: "axes" }, levels, times);
}
