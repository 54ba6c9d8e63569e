// Finds the conversations that hold all the words of a query, in their titles or in any branch.

/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {import("./conversation.js").Message} Message */

/**
 * @typedef {object} Match
 * @property {Conversation} conversation
 * @property {Message} [message]  where a word is, unless all are in the title
 * @property {[string, string, string]} [excerpt]  the text before the word, the word, and the text after it
 */

/** @param {Message} message */
const textsOf = ({ content, reasoning, attachments }) => [
  content,
  reasoning,
  ...attachments.flatMap(({ name, text }) => [name, text]),
];

/**
 * @param {Conversation} conversation
 * @param {RegExp} word
 * @returns {Match | undefined}
 */
function findWord(conversation, word) {
  for (const message of conversation.messages) {
    for (const text of textsOf(message)) {
      const found = word.exec(text);
      if (!found) continue;
      const start = Math.max(0, found.index - 14);
      const end = found.index + found[0].length;
      const before = (start > 0 ? "…" : "") + text.slice(start, found.index);
      return { conversation, message, excerpt: [before, found[0], text.slice(end, end + 60)] };
    }
  }
  return undefined;
}

/**
 * @param {Conversation[]} conversations
 * @param {string} query  an empty one matches all
 * @returns {Match[]}
 */
export function search(conversations, query) {
  const words = (query.match(/\S+/g) ?? []).map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
  return conversations.flatMap((conversation) => {
    const matches = words.filter((word) => !word.test(conversation.title)).map((word) => findWord(conversation, word));
    return matches.every(Boolean) ? [matches[0] ?? { conversation }] : [];
  });
}
