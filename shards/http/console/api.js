// Asks the broker that served the page.

/** @import { Operations } from "./wire.d.ts" */
import { words } from "./words/index.js";

// A relative address would inherit a login typed into the page's own, and fetch refuses those.
const ADDRESS = new URL("api", location.origin + location.pathname);
/** A little longer than the server waits. */
const PATIENCE_MS = 35_000;

/** The most rows that one answer has. */
export const MAX_ROWS = 1000;

/**
 * @template {keyof Operations} Op
 * @param {Op} op
 * @param {Operations[Op][0]} fields
 * @returns {Promise<Operations[Op][1]>}
 */
export async function ask(op, fields, patienceMs = PATIENCE_MS) {
  const response = await fetch(ADDRESS, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ op, ...fields }),
    signal: AbortSignal.timeout(patienceMs),
  }).catch((cause) => {
    throw new Error(words.noAnswer, { cause });
  });
  if (!response.ok) throw new Error((await response.text()).trim() || `HTTP ${response.status}`);
  return response.json();
}

/** @param {unknown} error */
export const reasonFor = (error) => (error instanceof Error ? error.message : String(error));
