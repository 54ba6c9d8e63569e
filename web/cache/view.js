// The cache view. While it can be seen, it asks the server for the report of the chosen model once a second.
import { byId } from "../base/dom.js";
import { messageOf } from "../base/notices.js";
import { chat } from "../chat/open.js";
import { ServerError, getJson } from "../server/client.js";
import { modelFor, server } from "../server/models.js";
import { drawRequests } from "./charts.js";
import { drawMemory, drawPool } from "./memory.js";
import { forgetOwnTexts, withOwnTexts } from "./texts.js";
import { drawTree } from "./tree.js";

/**
 * The answer of GET /cache for a loaded model; see docs/api.md.
 * @typedef {object} Report
 * @property {string} model
 * @property {number} page_tokens
 * @property {number} page_bytes
 * @property {{ budget: number, weights: number, scratch: number, pool: number }} memory
 * @property {{ pages: number, shared: number, active: number, idle: number }} pool
 * @property {{ bytes: number, limit: number } | null} disk
 * @property {import("./tree.js").TreeNode[]} tree
 * @property {boolean} tree_is_cut
 * @property {import("./charts.js").RequestStats[]} requests
 */

const POLL_MILLISECONDS = 1000;

let watch = 0; // changes whenever the view opens or closes, which ends the previous polling loop

/** @returns {Promise<Report | string>}  the report, or why there is none */
async function fetchReport() {
  if (server.needsKey) return "The cache is shown once the server has a key."; // polling would fill the log
  try {
    const model = modelFor(chat.conversation.model)?.id ?? "";
    const report = await getJson("cache", { model });
    if (!report.loaded) return `${report.model} is not loaded. A message to it loads it.`;
    return await withOwnTexts(report, model);
  } catch (error) {
    const isOff = error instanceof ServerError && error.status === 501;
    return isOff
      ? "This server does not show its cache. It does when it is started without --no-slots."
      : messageOf(error);
  }
}

/** @param {Report | string} report */
function draw(report) {
  byId("cache-problem", HTMLElement).textContent = typeof report === "string" ? report : "";
  byId("cache-report", HTMLElement).hidden = typeof report === "string";
  if (typeof report === "string") return;
  drawTree(report.tree, report.tree_is_cut);
  drawPool(report);
  drawMemory(report);
  drawRequests(report.requests);
}

/** @param {boolean} isOpen */
export async function watchCache(isOpen) {
  const own = ++watch;
  forgetOwnTexts();
  while (isOpen && own === watch) {
    const report = document.hidden ? undefined : await fetchReport();
    if (report && own === watch) draw(report);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}
