// The dialog with the open conversation's settings. An empty field means the server's default.
import { byId, element } from "../base/dom.js";
import { isObject, readSettings } from "../conversations/format.js";
import { getJson } from "../server/client.js";
import { modelFor } from "../server/models.js";
import { changeConversation, chat, startNewConversationsWith } from "./open.js";
import { RESERVED_FIELDS } from "./request.js";

/** @typedef {import("../conversations/conversation.js").Settings} Settings */
/** @typedef {[field: string, label: string, limits: Record<string, string>]} NumberSetting */

const FRACTION = { min: "0", max: "1", step: "any" };
const POSITIVE = { min: "0", step: "any" };
const WHOLE = { min: "0", step: "1" };

/** @type {NumberSetting[]} */
const USUAL = [
  ["temperature", "Temperature", POSITIVE],
  ["max_tokens", "Max tokens", { min: "1", step: "1" }],
  ["top_k", "Top-k", WHOLE],
  ["top_p", "Top-p", FRACTION],
  ["min_p", "Min-p", FRACTION],
];

/** @type {NumberSetting[]} */
const RARE = [
  ["seed", "Seed", WHOLE],
  ["typical_p", "Typical-p", FRACTION],
  ["repeat_last_n", "Penalty window", WHOLE],
  ["repeat_penalty", "Repeat penalty", POSITIVE],
  ["presence_penalty", "Presence penalty", { step: "any" }],
  ["frequency_penalty", "Frequency penalty", { step: "any" }],
  ["dry_multiplier", "DRY multiplier", POSITIVE],
  ["xtc_probability", "XTC probability", FRACTION],
  ["xtc_threshold", "XTC threshold", FRACTION],
];

const dialog = byId("settings", HTMLDialogElement);
const form = byId("settings-form", HTMLFormElement);
const system = byId("system", HTMLTextAreaElement);
const reasoning = byId("reasoning", HTMLSelectElement);
const preEncode = byId("pre-encode", HTMLInputElement);
const others = byId("other-fields", HTMLTextAreaElement);
const more = byId("more-settings", HTMLDetailsElement);
const asDefault = byId("as-default", HTMLInputElement);

/** @type {(holder: string, settings: NumberSetting[]) => [string, HTMLInputElement][]} */
const addNumbers = (holder, settings) =>
  settings.map(([name, label, limits]) => {
    const input = element("input", { type: "number", ...limits });
    byId(holder, HTMLElement).append(element("label", {}, label, input));
    return [name, input];
  });

const numbers = new Map([...addNumbers("usual-numbers", USUAL), ...addNumbers("rare-numbers", RARE)]);

/** @param {Settings} settings */
function show(settings) {
  system.value = settings.system;
  reasoning.value = settings.reasoning;
  preEncode.checked = settings.preEncode;
  const rest = { ...settings.fields };
  for (const [name, input] of numbers) {
    input.value = typeof rest[name] === "number" ? String(rest[name]) : "";
    if (input.value) delete rest[name];
  }
  others.value = Object.keys(rest).length > 0 ? JSON.stringify(rest) : "";
  others.setCustomValidity("");
}

/** Shows the server's defaults as placeholders. GET /props would load an unloaded model, so such a model shows none. */
async function showDefaults() {
  for (const input of numbers.values()) input.placeholder = "Default";
  const model = modelFor(chat.conversation.model);
  if (model?.status !== "loaded" && model?.status !== "sleeping") return;
  const props = await getJson("props", { model: model.id }).catch(() => undefined);
  for (const [name, value] of Object.entries(props?.default_generation_settings?.params ?? {})) {
    const input = numbers.get(name);
    if (name === "seed" && value === 2 ** 32 - 1 && input) input.placeholder = "Random";
    else if (input) input.placeholder = value < 0 && input.min ? "No limit" : String(value);
  }
}

/** Parses "Other request fields". Marks that input as invalid unless it is a JSON object without reserved fields. */
function readOthers() {
  let fields;
  try {
    fields = JSON.parse(others.value.trim() || "{}");
  } catch {
    fields = undefined;
  }
  const reserved = isObject(fields) && Object.keys(fields).find((name) => RESERVED_FIELDS.includes(name));
  const problem = reserved ? `The page cannot send “${reserved}” for you.` : "";
  others.setCustomValidity(isObject(fields) ? problem : "Write a JSON object, or nothing.");
  return isObject(fields) ? fields : {};
}

export function showSettings() {
  show(chat.conversation.settings);
  asDefault.checked = false;
  more.open = [...more.querySelectorAll("input"), others].some(({ value }) => value);
  dialog.showModal();
  showDefaults();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = readOthers();
  for (const [name, input] of numbers) if (input.value) fields[name] = input.valueAsNumber;
  const settings = { system: system.value, reasoning: reasoning.value, preEncode: preEncode.checked, fields };
  if (asDefault.checked) startNewConversationsWith(settings);
  changeConversation({ settings });
  dialog.close();
});
// The browser cannot show a validation message inside a closed <details>.
more.addEventListener("invalid", () => (more.open = true), { capture: true });
others.addEventListener("input", readOthers);
byId("settings-reset", HTMLButtonElement).addEventListener("click", () => show(readSettings({}, "settings")));
byId("settings-cancel", HTMLButtonElement).addEventListener("click", () => dialog.close());
