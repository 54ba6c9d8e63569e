// The form in which a message is edited. The result is a new branch, and the message stays as it was.
import { button, element, fitToText, isSendKey } from "../base/dom.js";
import { addMessage } from "../conversations/conversation.js";
import { removableChip } from "./attachments.js";
import { changeConversation, chat, sendMessage } from "./open.js";

/**
 * Shows the form in `holder` until it is submitted or cancelled.
 * @param {import("../conversations/conversation.js").Message} message
 * @param {HTMLElement} holder
 * @param {() => void} closed  is called before the branch is added
 */
export function edit({ role, parent, content, attachments, reasoning, model }, holder, closed) {
  const kept = new Set(attachments);
  const field = element("textarea", { "aria-label": "Edited message", dir: "auto", rows: "2" }, content);
  const chips = attachments.map((attachment) => {
    const chip = removableChip(attachment, () => {
      kept.delete(attachment);
      chip.remove();
      field.focus();
    });
    return chip;
  });
  const close = () => {
    form.remove();
    closed();
  };
  const submit = element("button", { class: "primary" }, role === "user" ? "Send" : "Save");
  const buttons = element("footer", {}, button("Cancel", close), submit);
  const form = element("form", { class: "editor" }, element("div", { class: "chips" }, ...chips), field, buttons);

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!field.value.trim() && kept.size === 0) return;
    close();
    if (role === "user") {
      sendMessage({ parent, content: field.value, attachments: [...kept] });
    } else {
      const fields = { role, parent, content: field.value, reasoning, model };
      changeConversation({ leaf: addMessage(chat.conversation, { ...fields, ending: "complete" }).id });
    }
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.isComposing) close();
    else if (event.target === field && isSendKey(event)) form.requestSubmit();
    else return;
    event.preventDefault();
  });
  field.addEventListener("input", () => fitToText(field));
  holder.append(form);
  fitToText(field);
  field.focus();
  field.setSelectionRange(content.length, content.length);
}
