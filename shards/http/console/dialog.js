// Asks before a change, and tells how it went.

/** @import { Content } from "./dom.js" */
import { reasonFor } from "./api.js";
import { h, show } from "./dom.js";
import { refresh } from "./live.js";
import { form } from "./widgets.js";
import { words } from "./words/index.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Content} content
 * @property {HTMLButtonElement} button
 * @property {() => Promise<Content>} submit Returns the outcome, or nothing if there is more to ask.
 */

/** @type {(label: string, kind?: "primary" | "danger") => HTMLButtonElement} */
export const submitButton = (label, kind = "danger") => h("button", { class: kind }, label);

/** @param {Question} question */
export function openDialog({ title, content, button, submit }) {
  const failure = h("p", { class: "notice bad", role: "alert", hidden: true });
  // It comes before the other button, so that it has the focus where there is no field.
  const close = h("button", { type: "button", onclick: () => dialog.close() }, words.close);
  const fields = h("fieldset", { class: "stack" }, content);
  const run = async () => {
    failure.hidden = fields.disabled = button.disabled = true;
    try {
      const outcome = await submit();
      if (!outcome) return;
      fields.replaceWith(h("p", { class: "notice good", role: "status" }, outcome));
      button.remove();
      close.focus();
      refresh();
    } catch (error) {
      show(failure, reasonFor(error));
      failure.hidden = false;
    } finally {
      fields.disabled = button.disabled = false;
    }
  };
  const buttons = h("div", { class: "tools" }, close, button);
  const body = form({ class: "stack" }, run, h("h2", {}, title), fields, failure, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, body);
  document.body.append(dialog);
  dialog.showModal();
}

export function closeDialog() {
  document.querySelector("dialog")?.close();
}
