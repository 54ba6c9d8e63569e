// The texts of the tree's bars. The server reveals only text that the request already contains, so the page posts its
// own latest conversations. That costs the server some work, so the page posts them only when the tree has changed.
import { requestFor } from "../chat/request.js";
import { pathTo } from "../conversations/conversation.js";
import { allConversations } from "../conversations/store.js";
import { postJson } from "../server/client.js";
import { modelFor } from "../server/models.js";

/** @typedef {import("./view.js").Report} Report */

const MAX_TEXTS = 32;
const MAX_CHARACTERS = 1_000_000;

/** @type {{ shape: string, texts: string[] }} the last answer */
let known = { shape: "", texts: [] };

/**
 * A key that changes with the tree. It omits the length of active nodes, which grow but still begin with the same text.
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
  let room = MAX_CHARACTERS;
  for (const conversation of allConversations()) {
    const parents = new Set(conversation.messages.map(({ parent }) => parent));
    for (const leaf of conversation.messages.filter(({ id }) => !parents.has(id)).reverse()) {
      if ((modelFor(leaf.model || conversation.model)?.id ?? "") !== model) continue;
      const request = requestFor(pathTo(conversation, leaf.id), conversation.settings, model);
      const size = JSON.stringify(request).length;
      if (size > room) continue;
      room -= size;
      if (texts.push(request) === MAX_TEXTS) return texts;
    }
  }
  return texts;
}

/**
 * @param {Report} report  from GET /cache
 * @param {string} model
 * @returns {Promise<Report>}  the report or a newer one, with the texts of this browser's conversations
 */
export async function withOwnTexts(report, model) {
  if (shapeOf(report) === known.shape) {
    return { ...report, tree: report.tree.map((bar, index) => ({ ...bar, text: bar.text || known.texts[index] })) };
  }
  const texts = ownTexts(model);
  if (texts.length === 0) return report;
  // A failure, such as a request that is too large, is not retried. The tree is still useful without its texts.
  const answer = await postJson("cache", { model: model || undefined, texts }).catch(() => undefined);
  /** @type {Report} */
  const labelled = answer?.loaded ? answer : report;
  known = { shape: shapeOf(labelled), texts: labelled.tree.map(({ text }) => text) };
  return labelled;
}

export function forgetOwnTexts() {
  known = { shape: "", texts: [] };
}
