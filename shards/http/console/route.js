// The address holds all of a page's state, as `#/page?name=value`, so that any view can be linked to.

/** @typedef {Record<string, string | number>} Query */

export function currentRoute() {
  const [, page = "", query] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { page, query: new URLSearchParams(query) };
}

/**
 * @param {string} page
 * @param {Query} query
 */
export function href(page, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#/${page}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/**
 * Changes the address without making the page anew.
 * @param {Query} changes
 */
export function amendRoute(changes) {
  const { page, query } = currentRoute();
  history.replaceState(null, "", href(page, { ...Object.fromEntries(query), ...changes }));
}
