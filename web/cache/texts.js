// The texts of the tree's bars. The server shows only text that a request brings, so the page sends its own latest
// conversations. That takes the server some work, so it does so only when the tree has changed.
import { requestFor } from "../chat/request.js";
import { pathTo } from "../conversations/conversation.js";
import { allConversations } from "../conversations/library.js";
import { postJson } from "../server/client.js";
import { modelFor } from "../server/models.js";

/** @typedef {import("./view.js").Report} Report */

const MOST_TEXTS = 32;
const MOST_CHARACTERS = 1_000_000;

/** @type {{ shape: string, texts: string[] }} the last answer */
let known = { shape: "", texts: [] };

/**
 * A running request grows all the time, but its bar begins with the same text.
 * @param {Report} report
 */
function shapeOf({ model, tree }) {
  const bars = tree.map(({ parent, start, tokens, state }) => [parent, start, state === "active" || tokens]);
  return JSON.stringify([model, bars]);
}

/**
 * A request for each branch of the model's latest conversations.
 * @param {string} model
 */
function ownTexts(model) {
  const texts = [];
  let room = MOST_CHARACTERS;
  for (const conversation of allConversations()) {
    const parents = new Set(conversation.messages.map(({ parent }) => parent));
    for (const leaf of conversation.messages.filter(({ id }) => !parents.has(id)).reverse()) {
      if ((modelFor(leaf.model || conversation.model)?.id ?? "") !== model) continue;
      const request = requestFor(pathTo(conversation, leaf.id), conversation.settings, model);
      const size = JSON.stringify(request).length;
      if (size > room) continue;
      room -= size;
      if (texts.push(request) === MOST_TEXTS) return texts;
    }
  }
  return texts;
}

/**
 * @param {Report} report  from GET /cache
 * @param {string} model
 * @returns {Promise<Report>}  that or a later one, with the texts of this browser's conversations
 */
export async function withOwnTexts(report, model) {
  if (shapeOf(report) === known.shape) {
    return { ...report, tree: report.tree.map((bar, index) => ({ ...bar, text: bar.text || known.texts[index] })) };
  }
  const texts = ownTexts(model);
  if (texts.length === 0) return report;
  // A refusal, as for the size, would only be repeated. The tree is still of use without its texts.
  const answer = await postJson("cache", { model: model || undefined, texts }).catch(() => undefined);
  /** @type {Report} */
  const labelled = answer?.loaded ? answer : report;
  known = { shape: shapeOf(labelled), texts: labelled.tree.map(({ text }) => text) };
  return labelled;
}

export function forgetOwnTexts() {
  known = { shape: "", texts: [] };
}
