// Keeps what is on screen up to date, and says when it is not.

/** @import { Content } from "./dom.js" */
/** @import { Status } from "./wire.d.ts" */
import { reasonFor } from "./api.js";
import { h, show } from "./dom.js";
import { clock } from "./format.js";
import { words } from "./words/index.js";

/**
 * What a page is given.
 * @typedef {object} Visit
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Fires when the page is left.
 * @property {(draw: (status: Status) => void) => void} onStatus Calls with the broker's status, now and as it changes.
 */

export const FAST_MS = 2000;
export const SLOW_MS = 5000;

const refreshes = new EventTarget();

/** Has every poll ask again now. */
export const refresh = () => refreshes.dispatchEvent(new Event("refresh"));

document.addEventListener("visibilitychange", refresh);

/**
 * One call at a time, so that a slow broker is not asked more, and none while the page is hidden.
 * @param {AbortSignal} signal
 * @param {number} intervalMs
 * @param {() => Promise<void>} step
 */
export async function poll(signal, intervalMs, step) {
  let wake = () => {};
  refreshes.addEventListener("refresh", () => wake(), { signal });
  while (!signal.aborted) {
    const woken = new Promise((resolve) => {
      wake = () => resolve(undefined);
    });
    if (!document.hidden) await step();
    const timer = setTimeout(wake, intervalMs);
    await woken;
    clearTimeout(timer);
  }
}

/**
 * An element that shows what `load` last returned. After a failure that stays, dimmed and dated.
 * @param {AbortSignal} signal
 * @param {() => Promise<Content>} load
 */
export function live(signal, load, intervalMs = SLOW_MS) {
  const failure = h("p", { class: "notice bad", role: "alert", hidden: true });
  const content = h("div", { class: "stack" }, h("p", { class: "empty" }, words.loading));
  let loadedMs = 0;
  poll(signal, intervalMs, async () => {
    try {
      show(content, await load());
      loadedMs = Date.now();
      failure.hidden = true;
    } catch (error) {
      show(failure, reasonFor(error), loadedMs > 0 && h("small", {}, words.shownAsOf(clock(loadedMs))));
      if (!loadedMs) show(content);
      failure.hidden = false;
    }
    content.classList.toggle("stale", !failure.hidden);
  });
  return h("div", { class: "stack live" }, failure, content);
}
