// All conversations: in memory, in the browser's database, and in sync with other tabs. Memory is updated first, so a
// conversation that cannot be stored can still be continued and exported, and is stored once there is room.
import { messageOf } from "../base/notices.js";
import { counted } from "../base/quantities.js";
import { createSignal } from "../base/signal.js";
import { lastActive, mergeInto } from "./conversation.js";
import { readAllRecords, readRecord, removeRecord, updateRecord } from "./database.js";
import { fromRecord, toRecord } from "./format.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

export const storeChanged = createSignal();

/** @type {Map<string, Conversation>} */
const conversations = new Map();
/** @type {Map<string, unknown>} for each conversation whose latest write failed, the error */
const failures = new Map();
const otherTabs = new BroadcastChannel("samovar-conversations");
let pendingWrites = 0;

/** @param {string} id */
export const findConversation = (id) => conversations.get(id);

/** The most recently active first. */
export function allConversations() {
  const dated = [...conversations.values()].map((conversation) => ({ conversation, time: lastActive(conversation) }));
  return dated.sort((a, b) => b.time - a.time).map(({ conversation }) => conversation);
}

export const hasUnsavedChanges = () => failures.size > 0 || pendingWrites > 0;

/** A message about failed writes, or an empty string if there are none. */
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
 * @returns {Conversation}  the store's own copy
 */
function addOrMerge(conversation) {
  const own = conversations.get(conversation.id) ?? conversation;
  if (own !== conversation) mergeInto(own, conversation);
  conversations.set(own.id, own);
  return own;
}

/** @param {Conversation} conversation */
async function write(conversation) {
  ++pendingWrites;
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
  --pendingWrites;
}

/**
 * Stores a change. Does nothing for a deleted conversation.
 * @param {Conversation} conversation
 */
export async function saveConversation(conversation) {
  if (!conversations.has(conversation.id)) return;
  storeChanged.emit();
  await write(conversation);
  storeChanged.emit();
}

/**
 * Adds and stores conversations. One with a known id is merged with the existing copy.
 * @param {Conversation[]} added
 */
export async function addConversations(added) {
  const own = added.map(addOrMerge);
  storeChanged.emit();
  await Promise.all(own.map(write));
  storeChanged.emit();
}

/** @param {string} id */
export async function deleteConversation(id) {
  const wasNeverStored = failures.has(id) && !(await readRecord(id).catch(() => undefined));
  const conversation = conversations.get(id);
  conversations.delete(id);
  try {
    if (!wasNeverStored) await removeRecord(id);
  } catch (error) {
    if (conversation) addOrMerge(conversation);
    throw error;
  }
  failures.delete(id);
  otherTabs.postMessage(id);
  await addConversations([...conversations.values()].filter((each) => failures.has(each.id)));
}

/** @returns {Promise<string>}  what went wrong, if anything */
export async function loadConversations() {
  let records;
  try {
    records = await readAllRecords();
  } catch (error) {
    const loss = "Conversations last only while this page is open.";
    return `The browser's storage cannot be read (${messageOf(error)}). ${loss}`;
  }
  const problems = [];
  for (const record of records) {
    try {
      addOrMerge(fromRecord(record));
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  storeChanged.emit();
  if (problems.length === 0) return "";
  return `Left ${counted(problems.length, "stored conversation")} unopened and unchanged. ${problems[0]}`;
}

/** @param {MessageEvent<string>} event */
otherTabs.onmessage = async ({ data: id }) => {
  try {
    const record = await readRecord(id);
    if (record) addOrMerge(fromRecord(record));
    else if (!failures.has(id)) conversations.delete(id);
    storeChanged.emit();
  } catch {
    // This tab keeps its copy. Its next write will hit the same error, and report it.
  }
};
