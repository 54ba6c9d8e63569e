// Exports conversations to a file, and imports them from one.
import { element } from "../base/dom.js";
import { messageOf, notify, warn } from "../base/notices.js";
import { bytes, count, counted } from "../base/quantities.js";
import { readExport, writeExport } from "./format.js";
import { addConversations, allConversations, findConversation } from "./store.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const MAX_IMPORT_BYTES = 500 * 2 ** 20; // about the longest string that a browser can hold

/**
 * @param {Conversation[]} conversations
 * @param {string} name
 */
function download(conversations, name) {
  let text;
  try {
    text = writeExport(conversations);
  } catch {
    return warn("That is more than the browser can put into one file. Export the conversations one by one.");
  }
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  element("a", { href, download: `samovar-${name}.json` }).click();
  // No event says when the download has finished, so the blob is kept for ten minutes.
  setTimeout(() => URL.revokeObjectURL(href), 600_000);
}

/** @param {Conversation} conversation */
export function exportOne(conversation) {
  const words = conversation.title.toLowerCase().match(/[\p{L}\p{N}]{1,20}/gu) ?? ["conversation"];
  download([conversation], words.slice(0, 6).join("-"));
}

export function exportAll() {
  const conversations = allConversations();
  if (conversations.length === 0) notify("There are no conversations to export yet.");
  else download(conversations, new Date().toISOString().slice(0, 10));
}

/** @param {File} file */
export async function importFile(file) {
  let conversations;
  try {
    if (file.size > MAX_IMPORT_BYTES) throw new Error(`It is larger than ${bytes(MAX_IMPORT_BYTES)}.`);
    conversations = readExport(await file.text());
  } catch (error) {
    return warn(`Nothing was imported from ${file.name}. ${messageOf(error)}`);
  }
  const known = conversations.filter(({ id }) => findConversation(id)).length;
  await addConversations(conversations);
  const merged = known
    ? ` Merged ${count(known)} with the ${known === 1 ? "copy that was" : "copies that were"} here.`
    : "";
  notify(`Imported ${counted(conversations.length, "conversation")}.${merged}`);
}
