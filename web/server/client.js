// Talks to the server. Every URL is relative, so that the page works under a path prefix.
import { preference } from "../base/preferences.js";
import { createSignal } from "../base/signal.js";

export const keyRefused = createSignal();

export class ServerError extends Error {
  /**
   * @param {string} message  a sentence for the user
   * @param {number} status  0 if no answer came
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {Response} response */
async function errorFrom(response) {
  if (response.status === 401) return new ServerError("The server needs a valid API key.", 401);
  const message = (await response.json().catch(() => null))?.error?.message;
  const fallback = `The server answered with the error ${response.status} ${response.statusText}`.trim() + ".";
  return new ServerError(typeof message === "string" ? message : fallback, response.status);
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  const key = preference("key");
  const headers = new Headers(options.body ? { "Content-Type": "application/json" } : {});
  if (key) headers.set("Authorization", `Bearer ${key}`);
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ServerError("The server cannot be reached. Check that samovar is still running.", 0);
  });
  if (!response.ok) throw await errorFrom(response);
  return response;
}

/** @param {Response} response */
function readJson(response) {
  return response.json().catch(() => {
    throw new ServerError("The server's answer is cut short, or is not JSON.", 0);
  });
}

/**
 * @param {string} path
 * @param {Record<string, string>} query  empty values are left out
 * @returns {Promise<any>}
 */
export async function getJson(path, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return readJson(await send(search ? `${path}?${search}` : path, {}));
}

/**
 * @param {string} path
 * @param {object} request
 * @returns {Promise<any>}
 */
export async function postJson(path, request) {
  return readJson(await send(path, { method: "POST", body: JSON.stringify(request) }));
}

/**
 * Posts a request, and yields the JSON of each server-sent event. Throws if the stream ends before [DONE].
 * @param {string} path
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* streamEvents(path, request, signal) {
  const response = await send(path, { method: "POST", body: JSON.stringify(request), signal }).catch((error) => {
    if (error.status === 401) keyRefused.emit();
    throw error;
  });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const piece = await reader?.read().catch(() => undefined);
    if (!piece || piece.done) throw new ServerError("The connection to the server was lost.", 0);
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new ServerError(String(event.error.message), response.status);
      yield event;
    }
  }
}
