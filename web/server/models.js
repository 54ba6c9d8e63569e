// The models that the server can chat with. Fetching them also shows whether it is up and accepts the API key.
import { messageOf } from "../base/notices.js";
import { createSignal } from "../base/signal.js";
import { ServerError, getJson } from "./client.js";

/**
 * @typedef {object} Model
 * @property {string} id
 * @property {string} status  "loaded", "loading", "sleeping" or "unloaded"
 * @property {number | undefined} context  in tokens
 * @property {boolean} sees  whether it takes pictures
 *
 * @typedef {object} ListedModel  an entry of /v1/models
 * @property {string} id
 * @property {string[]} [capabilities]
 * @property {{ value: string }} [status]
 * @property {{ n_ctx: number }} [meta]
 * @property {{ input_modalities: string[] }} [architecture]
 */

const RETRY_MILLISECONDS = 2000;

export const modelsChanged = createSignal();

export const server = {
  /** @type {Model[]} the default first */
  models: [],
  /** Why the list could not be read; empty if it could. */
  problem: "",
  needsKey: false,
  /** True if the server's models only embed or rerank. */
  cannotChat: false,
};

let latestRequest = 0;
let retry = 0;

async function fetchModels() {
  try {
    /** @type {ListedModel[]} */
    const entries = (await getJson("v1/models")).data;
    const chatting = entries.filter(({ capabilities }) => capabilities?.includes("completion") ?? true);
    const models = chatting.map(({ id, status, meta, architecture }) => ({
      id,
      status: status?.value ?? "loaded",
      context: meta?.n_ctx,
      sees: architecture?.input_modalities.includes("image") ?? false,
    }));
    return { models, problem: "", needsKey: false, cannotChat: models.length === 0 };
  } catch (error) {
    const status = error instanceof ServerError ? error.status : 0;
    const problem = status === 503 ? "The server is not ready yet. It may be loading its model." : messageOf(error);
    return { models: server.models, problem, needsKey: status === 401 };
  }
}

/** Fetches the models, and retries while the server is unavailable or a model is loading. */
export async function refreshModels() {
  const request = ++latestRequest;
  const answer = await fetchModels();
  if (request !== latestRequest) return;
  Object.assign(server, answer);
  clearTimeout(retry);
  if (server.problem ? !server.needsKey : server.models.some((model) => model.status === "loading")) {
    retry = setTimeout(refreshModels, RETRY_MILLISECONDS);
  }
  modelsChanged.emit();
}

/**
 * The model of that name, or the default if the server does not offer it.
 * @param {string} id
 * @returns {Model | undefined}
 */
export function modelFor(id) {
  return server.models.find((model) => model.id === id) ?? server.models[0];
}
