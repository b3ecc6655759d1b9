// Makes elements. Strings only ever become text nodes, so nothing from a message can be markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Content */
/** @typedef {Record<string, string | number | boolean | ((event: Event) => unknown)>} Attributes */

/** Controls, and what is invisible or reorders its neighbours. Emoji and some scripts need the joiners. */
const UNSEEN = /(?!\r\n|[\n\t\u200c]|\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** @param {string} character */
const code = (character) => `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;

/** @param {string} text */
export const visible = (text) => text.replace(UNSEEN, code);

/**
 * For a name, in which a line break or a tab would pass for a space.
 * @param {string} text
 */
export const oneLine = (text) => text.replace(/[\r\n\t]/g, code);

/**
 * @param {Content | Content[]} content
 * @returns {Node[]}
 */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (content instanceof Node) return [content];
  return content === 0 || content ? [new Text(visible(String(content)))] : [];
}

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(content));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const h = (tag, attributes = {}, ...content) => fill(document.createElement(tag), attributes, content);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const svg = (tag, attributes, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/**
 * Changes only what differs, so that focus, selected text and scrolling survive a poll. Of the handlers of an
 * element that is kept, only `onclick` is renewed.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function show(parent, ...content) {
  const wanted = nodes(content);
  const present = [...parent.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  for (const [index, node] of wanted.entries()) {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old === node) continue;
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) update(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
}

/**
 * @param {Element} old
 * @param {Element} wanted
 */
function update(old, wanted) {
  for (const name of old.getAttributeNames()) {
    // It is the reader who opens a disclosure.
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && wanted instanceof HTMLElement) old.onclick = wanted.onclick;
  show(old, [...wanted.childNodes]);
}
