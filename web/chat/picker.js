// Chooses the open conversation's model.
import { byId, element, redraw } from "../base/dom.js";
import { setPreference } from "../base/preferences.js";
import { modelFor, server } from "../server/models.js";
import { changeConversation, chat } from "./open.js";

/** @type {Record<string, string>} */
const NOTES = { loading: " (loading…)", sleeping: " (asleep)", unloaded: " (not loaded)" };

const picker = byId("model", HTMLSelectElement);

export function drawPicker() {
  redraw(picker, server.models, () =>
    server.models.map(({ id, status }) => element("option", { value: id }, id + (NOTES[status] ?? ""))),
  );
  picker.value = modelFor(chat.conversation.model)?.id ?? "";
  picker.hidden = server.models.length === 0;
  picker.disabled = server.models.length === 1;
}

// Choosing a model does not load it: arrow keys select each model on the way, and viewing one model's cache must not
// evict another model.
picker.addEventListener("change", () => {
  setPreference("model", picker.value);
  changeConversation({ model: picker.value });
});
