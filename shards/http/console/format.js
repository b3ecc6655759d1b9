// Numbers and times as people read them.

import { language, words } from "./words/index.js";

const WHOLE = new Intl.NumberFormat(language, { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat(language, { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat(language, { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];
const TIME_UNITS = /** @type {const} */ ([
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
]);
/** Swedish dates are ISO 8601's, which read the same in every language and match the logs. */
const ISO = "sv";

/** For a value that there is none of. */
export const NOTHING = "–";

/** @param {number} value */
export const count = (value) => WHOLE.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} fraction */
export const percent = (fraction) => `${ROUGH.format(Math.round(fraction * 1000) / 10)}%`;

/** @param {number} us */
export const latency = (us) => (us < 1e6 ? `${ROUGH.format(us / 1e3)} ms` : `${ROUGH.format(us / 1e6)} s`);

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), BYTE_UNITS.length - 1);
  return `${ROUGH.format(value / 1000 ** power)} ${BYTE_UNITS[power]}`;
}

/**
 * In its largest unit and the next.
 * @param {number} ms
 */
export function duration(ms) {
  const parts = TIME_UNITS.map(([unit, size], index) => {
    const amount = Math.floor((ms % (TIME_UNITS[index - 1]?.[1] ?? Infinity)) / size);
    return amount > 0 ? `${amount} ${words.units[unit]}` : "";
  });
  const largest = parts.findIndex(Boolean);
  if (largest < 0) return `<1 ${words.units.second}`;
  return parts
    .slice(largest, largest + 2)
    .join(" ")
    .trim();
}

/** @param {number} ms */
export const date = (ms) => new Date(ms).toLocaleString(ISO);

/** @param {number} ms */
export const clock = (ms) => new Date(ms).toLocaleTimeString(ISO);
