// The field in which the next message is written. Each conversation has its own draft, whose text survives a reload.
import { byId, fill, fitToText, isSendKey, isTouchScreen } from "../base/dom.js";
import { announce, clearNotice, messageOf, warn } from "../base/notices.js";
import { modelFor } from "../server/models.js";
import { readAttachment, removableChip } from "./attachments.js";
import { chat, sendMessage } from "./open.js";
import { stopReply, streamIn } from "./replies.js";
import { editLastQuestion } from "./thread.js";

/** @typedef {{ content: string, attachments: import("../conversations/conversation.js").Attachment[] }} Draft */

const form = byId("composer", HTMLFormElement);
const field = byId("draft", HTMLTextAreaElement);
const clip = byId("attach", HTMLButtonElement);
const chooser = byId("attach-files", HTMLInputElement);
const send = byId("send", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);

/** @type {Map<string, Draft>} by conversation, and under "" for one that has not begun */
const drafts = restoredDrafts();
let draft = draftFor("");
/** Nothing is sent while files are being read, or the message would go without them. */
let pendingReads = 0;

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

const canSend = () => pendingReads === 0 && (draft.content.trim() !== "" || draft.attachments.length > 0);

const modelSees = () => modelFor(chat.conversation.model)?.sees ?? false;

function showDraft() {
  if (field.value !== draft.content) field.value = draft.content;
  fitToText(field);
  send.disabled = !canSend();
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
  clip.title = clip.ariaLabel = modelSees() ? "Attach pictures or text files" : "Attach text files";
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
  ++pendingReads;
  send.disabled = true;
  for (const file of files) {
    try {
      attachments.push(await readAttachment(file, modelSees()));
    } catch (error) {
      refusals.push(`${file.name} was not attached. ${messageOf(error)}`);
    }
  }
  --pendingReads;
  if (refusals.length > 0) warn(refusals.join("\n"));
  else announce(`Attached ${files.map(({ name }) => name).join(", ")}.`);
  showDraft();
  focusComposer();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!canSend() || streamIn(chat.conversation)) return;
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
  send.disabled = !canSend();
});
field.addEventListener("keydown", (event) => {
  if (isSendKey(event)) form.requestSubmit();
  else if (event.key === "ArrowUp" && !field.value) editLastQuestion();
  else return;
  event.preventDefault();
});
field.addEventListener("paste", (event) => {
  // Office programs copy text together with an image of it. Paste the text then. A browser's "Copy image" also
  // gives HTML, but no plain text.
  const copied = event.clipboardData;
  if (!copied?.files.length || ["text/html", "text/plain"].every((type) => copied.types.includes(type))) return;
  event.preventDefault();
  attach([...copied.files]);
});

clip.addEventListener("click", () => chooser.click());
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
