// A conversation is a tree of messages, of which one path is shown. Editing and regenerating add a branch, and no
// message is ever removed. Two copies of a conversation can therefore always be merged without loss.
// docs/web.md describes each field, since these objects are also what is stored and exported.

/**
 * @typedef {object} Attachment
 * @property {string} name
 * @property {string} text  empty for a picture
 * @property {string} [picture]  a data URL
 *
 * @typedef {object} Figures
 * @property {number} [reused]
 * @property {number} [fromDisk]
 * @property {number} [computed]
 * @property {number} [generated]
 * @property {number} [context]
 * @property {number} [tokensPerSecond]
 * @property {number} [waitSeconds]
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} parent  empty for a first message
 * @property {"user" | "assistant"} role
 * @property {number} created
 * @property {number} updated
 * @property {string} content
 * @property {Attachment[]} attachments
 * @property {string} reasoning
 * @property {string} model
 * @property {"" | "complete" | "limit" | "stopped" | "failed"} ending
 * @property {string} error
 * @property {"" | "off" | "queued" | "done"} preEncoding
 * @property {Figures} figures
 *
 * @typedef {object} Settings
 * @property {string} system
 * @property {string} reasoning  an effort, or empty for the server's choice
 * @property {boolean} preEncode
 * @property {Record<string, unknown>} fields  of the request, such as temperature
 *
 * @typedef {object} Conversation
 * @property {string} id
 * @property {number} updated
 * @property {string} title
 * @property {string} model
 * @property {Settings} settings
 * @property {string} leaf  the last message of the path that is shown
 * @property {Message[]} messages  each after its parent
 */

const MAX_TITLE_LENGTH = 60;

// crypto.randomUUID is missing on pages that come over plain HTTP from another machine.
const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * Marks a change, so that this copy wins a merge, even if the clock has been set back.
 * @param {{ updated: number }} changed
 */
export function touch(changed) {
  changed.updated = Math.max(Date.now(), changed.updated + 1);
}

/**
 * @param {Settings} settings
 * @param {string} model
 * @returns {Conversation}
 */
export function newConversation(settings, model) {
  return { id: newId(), updated: Date.now(), title: "", model, settings, leaf: "", messages: [] };
}

/**
 * Adds a message, and shows the path that ends with it.
 * @param {Conversation} conversation
 * @param {Pick<Message, "parent" | "role"> & Partial<Message>} fields
 */
export function addMessage(conversation, fields) {
  /** @type {Message} */
  const message = {
    id: newId(),
    created: Date.now(),
    updated: Date.now(),
    content: "",
    attachments: [],
    reasoning: "",
    model: "",
    ending: "",
    error: "",
    preEncoding: "",
    figures: {},
    ...fields,
  };
  conversation.messages.push(message);
  conversation.leaf = message.id;
  if (!conversation.title) conversation.title = titleFrom(message);
  touch(conversation);
  return message;
}

/** @param {Message} message */
function titleFrom({ content, attachments }) {
  const words = content.trim().slice(0, 1000).replace(/\s+/g, " ") || attachments[0]?.name || "Untitled";
  const letters = [...words];
  return letters.length > MAX_TITLE_LENGTH ? `${letters.slice(0, MAX_TITLE_LENGTH).join("").trimEnd()}…` : words;
}

/**
 * The messages from the first down to this one.
 * @param {Conversation} conversation
 * @param {string} id
 */
export function pathTo(conversation, id) {
  const byId = new Map(conversation.messages.map((message) => [message.id, message]));
  const path = [];
  for (let message = byId.get(id); message; message = byId.get(message.parent)) path.push(message);
  return path.reverse();
}

/**
 * The message and its alternatives, oldest first.
 * @param {Conversation} conversation
 * @param {Message} message
 */
export function siblingsOf(conversation, message) {
  return conversation.messages.filter(({ parent }) => parent === message.parent).sort((a, b) => a.created - b.created);
}

/**
 * Shows a path through this message. If the current path lacks it, the message's newest descendant becomes the leaf.
 * @param {Conversation} conversation
 * @param {Message} message
 */
export function showBranch(conversation, message) {
  if (pathTo(conversation, conversation.leaf).includes(message)) return;
  const below = new Set([message.id]);
  for (const { id, parent } of conversation.messages) if (below.has(parent)) below.add(id);
  conversation.leaf = [...below][below.size - 1];
  touch(conversation);
}

/** @param {Conversation} conversation */
export function lastActive({ messages }) {
  return messages.reduce((latest, message) => Math.max(latest, message.created), 0);
}

/**
 * Merges in what is new or newer in another copy. Objects keep their identity, as views and replies hold them.
 * @param {Conversation} conversation
 * @param {Conversation} other
 */
export function mergeInto(conversation, other) {
  if (other.updated > conversation.updated) Object.assign(conversation, other, { messages: conversation.messages });
  const known = new Map(conversation.messages.map((message) => [message.id, message]));
  for (const message of other.messages) {
    const own = known.get(message.id);
    if (!own) conversation.messages.push(message);
    else if (message.updated > own.updated) Object.assign(own, message, { parent: own.parent });
  }
}
