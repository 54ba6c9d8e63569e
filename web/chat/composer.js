// The field in which the next message is written. Each conversation has its own draft, whose text survives a reload.
import { byId, fill, fitToText, isSendKey, isTouchScreen } from "../base/dom.js";
import { clearNotice, messageOf, warn } from "../base/notices.js";
import { readAttachment, removableChip } from "./attachments.js";
import { chat, sendMessage } from "./open.js";
import { stopReply, streamIn } from "./replies.js";
import { editLastQuestion } from "./thread.js";

/** @typedef {{ content: string, attachments: import("../conversations/conversation.js").Attachment[] }} Draft */

const form = byId("composer", HTMLFormElement);
const field = byId("draft", HTMLTextAreaElement);
const chooser = byId("attach-files", HTMLInputElement);
const send = byId("send", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);

/** @type {Map<string, Draft>} by conversation, and under "" for one that has not begun */
const drafts = restoredDrafts();
let draft = draftFor("");

/** @param {string} key */
function draftFor(key) {
  const found = drafts.get(key) ?? { content: "", attachments: [] };
  drafts.set(key, found);
  return found;
}

/** Drafts are in sessionStorage, which ends with the tab, so a deleted conversation's draft does not linger. */
function restoredDrafts() {
  try {
    /** @type {[string, string][]} */
    const texts = JSON.parse(sessionStorage.getItem("samovar:drafts") ?? "[]");
    return new Map(texts.map(([key, content]) => [key, { content, attachments: [] }]));
  } catch {
    return new Map();
  }
}

/** @returns {boolean}  whether all drafts are stored in full; attachments never are */
export function storeDrafts() {
  const texts = [...drafts].map(([key, { content }]) => [key, content]).filter(([, content]) => content);
  try {
    sessionStorage.setItem("samovar:drafts", JSON.stringify(texts));
  } catch {
    if (texts.length > 0) return false;
  }
  return [...drafts.values()].every(({ attachments }) => attachments.length === 0);
}

const isEmpty = () => !draft.content.trim() && draft.attachments.length === 0;

function showDraft() {
  if (field.value !== draft.content) field.value = draft.content;
  fitToText(field);
  send.disabled = isEmpty();
  const chips = draft.attachments.map((attachment, index) =>
    removableChip(attachment, () => {
      draft.attachments.splice(index, 1);
      showDraft();
      focusComposer();
    }),
  );
  fill(byId("attached", HTMLElement), chips);
}

export function drawComposer() {
  const { id, messages } = chat.conversation;
  const key = messages.length > 0 ? id : "";
  if (drafts.get(key) !== draft) {
    draft = draftFor(key);
    showDraft();
  }
  const isRunning = Boolean(streamIn(chat.conversation));
  if (document.activeElement === (isRunning ? send : stop)) focusComposer();
  send.hidden = isRunning;
  stop.hidden = !isRunning;
}

export function focusComposer() {
  if (!isTouchScreen()) field.focus();
}

/** @param {File[]} files */
async function attach(files) {
  const { attachments } = draft;
  const refusals = [];
  for (const file of files) {
    try {
      attachments.push(await readAttachment(file));
    } catch (error) {
      refusals.push(`${file.name} was not attached. ${messageOf(error)}`);
    }
  }
  if (refusals.length > 0) warn(refusals.join("\n"));
  showDraft();
  focusComposer();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (isEmpty() || streamIn(chat.conversation)) return;
  const message = { ...draft, parent: chat.conversation.leaf };
  Object.assign(draft, { content: "", attachments: [] });
  focusComposer();
  showDraft();
  clearNotice();
  sendMessage(message);
});
stop.addEventListener("click", () => stopReply(chat.conversation));

field.addEventListener("input", () => {
  draft.content = field.value;
  fitToText(field);
  send.disabled = isEmpty();
});
field.addEventListener("keydown", (event) => {
  if (isSendKey(event)) form.requestSubmit();
  else if (event.key === "ArrowUp" && !field.value) editLastQuestion();
  else return;
  event.preventDefault();
});
field.addEventListener("paste", (event) => {
  // Office programs copy text together with an image of it. Paste the text then.
  if (!event.clipboardData?.files.length || event.clipboardData.types.includes("text/html")) return;
  event.preventDefault();
  attach([...event.clipboardData.files]);
});

byId("attach", HTMLButtonElement).addEventListener("click", () => chooser.click());
chooser.addEventListener("change", () => {
  attach([...(chooser.files ?? [])]);
  chooser.value = "";
});
for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  byId("chat", HTMLElement).addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    form.classList.toggle("awaits-drop", type === "dragover");
    if (type === "drop") attach([...event.dataTransfer.files]);
  });
}
// A phone may discard a hidden page without unloading it.
document.addEventListener("visibilitychange", storeDrafts);
showDraft();
