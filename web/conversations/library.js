// All conversations: in memory, in the browser's database, and in step with other tabs. Memory comes first, so a
// conversation that cannot be stored can still be continued and exported, and is stored once there is room.
import { messageOf } from "../base/notices.js";
import { counted } from "../base/quantities.js";
import { createSignal } from "../base/signal.js";
import { lastActive, mergeInto } from "./conversation.js";
import { readAllRecords, readRecord, removeRecord, updateRecord } from "./database.js";
import { fromRecord, toRecord } from "./format.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

export const libraryChanged = createSignal();

/** @type {Map<string, Conversation>} */
const conversations = new Map();
/** @type {Map<string, unknown>} for each conversation whose latest write failed, the error */
const failures = new Map();
const otherTabs = new BroadcastChannel("samovar-conversations");
let writesUnderWay = 0;

/** @param {string} id */
export const findConversation = (id) => conversations.get(id);

/** The latest first. */
export function allConversations() {
  const dated = [...conversations.values()].map((conversation) => ({ conversation, time: lastActive(conversation) }));
  return dated.sort((a, b) => b.time - a.time).map(({ conversation }) => conversation);
}

export const hasUnsavedChanges = () => failures.size > 0 || writesUnderWay > 0;

/** Empty if everything is stored. */
export function storageProblem() {
  if (failures.size === 0) return "";
  const [error] = failures.values();
  const loss = `so changes to ${counted(failures.size, "conversation")} last only while this page is open.`;
  return error instanceof DOMException && error.name === "QuotaExceededError"
    ? `The browser's storage is full, ${loss} Export your conversations, or delete some.`
    : `The browser's storage cannot be written (${messageOf(error)}), ${loss} Export your conversations.`;
}

/**
 * @param {Conversation} conversation
 * @returns {Conversation}  the library's own copy
 */
function absorb(conversation) {
  const own = conversations.get(conversation.id) ?? conversation;
  if (own !== conversation) mergeInto(own, conversation);
  conversations.set(own.id, own);
  return own;
}

/** @param {Conversation} conversation */
async function write(conversation) {
  ++writesUnderWay;
  try {
    await updateRecord(conversation.id, (stored) => {
      if (stored) mergeInto(conversation, fromRecord(stored));
      return toRecord(conversation);
    });
    failures.delete(conversation.id);
    otherTabs.postMessage(conversation.id);
  } catch (error) {
    if (conversations.has(conversation.id)) failures.set(conversation.id, error);
  }
  --writesUnderWay;
}

/**
 * Stores a change. A conversation that has been deleted stays so.
 * @param {Conversation} conversation
 */
export async function saveConversation(conversation) {
  if (!conversations.has(conversation.id)) return;
  libraryChanged.emit();
  await write(conversation);
  libraryChanged.emit();
}

/**
 * Those that are here already are merged.
 * @param {Conversation[]} added
 */
export async function addConversations(added) {
  const own = added.map(absorb);
  libraryChanged.emit();
  await Promise.all(own.map(write));
  libraryChanged.emit();
}

/** @param {string} id */
export async function deleteConversation(id) {
  const wasNeverStored = failures.has(id) && !(await readRecord(id).catch(() => undefined));
  const conversation = conversations.get(id);
  conversations.delete(id);
  try {
    if (!wasNeverStored) await removeRecord(id);
  } catch (error) {
    if (conversation) absorb(conversation);
    throw error;
  }
  failures.delete(id);
  otherTabs.postMessage(id);
  await addConversations([...conversations.values()].filter((each) => failures.has(each.id)));
}

/** @returns {Promise<string>}  what went wrong, if anything */
export async function loadLibrary() {
  let records;
  try {
    records = await readAllRecords();
  } catch (error) {
    const loss = "Conversations last only while this page is open.";
    return `The browser's storage cannot be read (${messageOf(error)}). ${loss}`;
  }
  const flaws = [];
  for (const record of records) {
    try {
      absorb(fromRecord(record));
    } catch (error) {
      flaws.push(messageOf(error));
    }
  }
  libraryChanged.emit();
  return flaws.length ? `Left ${counted(flaws.length, "stored conversation")} unopened and unchanged. ${flaws[0]}` : "";
}

/** @param {MessageEvent<string>} event */
otherTabs.onmessage = async ({ data: id }) => {
  try {
    const record = await readRecord(id);
    if (record) absorb(fromRecord(record));
    else if (!failures.has(id)) conversations.delete(id);
    libraryChanged.emit();
  } catch {
    // This tab keeps its copy. Its next write meets the same obstacle, and reports it.
  }
};
