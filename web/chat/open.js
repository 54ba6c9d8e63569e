// The conversation that is open. A new one is added to the store with its first message.
import { preference, setPreference } from "../base/preferences.js";
import { createSignal } from "../base/signal.js";
import { addMessage, newConversation, touch } from "../conversations/conversation.js";
import { readSettings } from "../conversations/format.js";
import { addConversations, findConversation, saveConversation, storeChanged } from "../conversations/store.js";
import { startReply } from "./replies.js";

/** @typedef {import("../conversations/conversation.js").Attachment} Attachment */
/** @typedef {import("../conversations/conversation.js").Settings} Settings */

export const chatChanged = createSignal();

function settingsForNew() {
  try {
    return readSettings(JSON.parse(preference("settings")), "settings");
  } catch {
    return readSettings({}, "settings");
  }
}

/** @param {Settings} settings */
export const startNewConversationsWith = (settings) => setPreference("settings", JSON.stringify(settings));

const blankConversation = () => newConversation(settingsForNew(), preference("model"));

export const chat = { conversation: blankConversation() };

/** @param {string} id  empty for a new one */
export function openConversation(id) {
  const isBlank = chat.conversation.messages.length === 0;
  chat.conversation = findConversation(id) ?? (isBlank ? chat.conversation : blankConversation());
  chatChanged.emit();
}

/** @param {Partial<import("../conversations/conversation.js").Conversation>} changes */
export function changeConversation(changes) {
  touch(Object.assign(chat.conversation, changes));
  chatChanged.emit();
  saveConversation(chat.conversation);
}

/**
 * Adds the user's message, and asks for the reply.
 * @param {{ parent: string, content: string, attachments: Attachment[] }} fields
 */
export function sendMessage(fields) {
  const { conversation } = chat;
  const message = addMessage(conversation, { role: "user", ...fields });
  if (!findConversation(conversation.id)) {
    addConversations([conversation]);
    history.replaceState(null, "", `#/chat/${conversation.id}`);
  }
  startReply(conversation, message.id);
}

// Leaves the open conversation if it has been deleted, here or in another tab.
storeChanged.listen(() => {
  const { id, messages } = chat.conversation;
  if (messages.length === 0 || findConversation(id)) return;
  if (location.hash === `#/chat/${id}`) history.replaceState(null, "", "#/");
  openConversation("");
});
