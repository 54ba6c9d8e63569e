// Streams replies, at most one in each conversation. A reply goes on while another conversation is open, and is stored
// as it arrives, so that a reload or a crash loses only about the last second of it.
import { announce, messageOf } from "../base/notices.js";
import { createSignal } from "../base/signal.js";
import { addMessage, pathTo, touch } from "../conversations/conversation.js";
import { findConversation, saveConversation, storeChanged } from "../conversations/store.js";
import { getJson, streamEvents } from "../server/client.js";
import { modelFor, refreshModels } from "../server/models.js";
import { requestFor } from "./request.js";

/** @typedef {import("../conversations/conversation.js").Conversation} Conversation */
/** @typedef {import("../conversations/conversation.js").Message} Message */

/**
 * @typedef {{ total: number, cache: number, processed: number, time_ms: number }} Progress
 *
 * @typedef {object} ReplyStream
 * @property {Message} message
 * @property {AbortController} controller
 * @property {boolean} hasText  whether the first token has arrived
 * @property {Progress} [progress]  of prefill
 */

const SAVE_MILLISECONDS = 1000;
const MIN_REDRAW_MILLISECONDS = 40;

/** A reply has begun or ended. */
export const repliesChanged = createSignal();
export const replyAdvanced = createSignal();

/** @type {Map<string, ReplyStream>} by conversation */
const streams = new Map();
let isThrottled = false;
let isRedrawDue = false;

/** @param {Conversation} conversation */
export const streamIn = (conversation) => streams.get(conversation.id);

export const isAnyReplyRunning = () => streams.size > 0;

/** @param {Conversation} conversation */
export const stopReply = (conversation) => streamIn(conversation)?.controller.abort();

/** Throttles redraws to about a tenth of the time, since the model often runs on the same cores. */
function emitThrottled() {
  isRedrawDue = isThrottled;
  if (isThrottled) return;
  isThrottled = true;
  const start = performance.now();
  replyAdvanced.emit();
  const resume = () => {
    isThrottled = false;
    if (isRedrawDue) emitThrottled();
  };
  setTimeout(resume, Math.max(MIN_REDRAW_MILLISECONDS, 10 * (performance.now() - start)));
}

/**
 * @param {ReplyStream} stream
 * @param {any} event
 */
function applyEvent(stream, { model, choices, prompt_progress: progress, timings }) {
  const { message } = stream;
  const { delta, finish_reason: reason } = choices?.[0] ?? {};
  message.model = model ?? message.model;
  message.content += delta?.content ?? "";
  message.reasoning += delta?.reasoning_content ?? "";
  if (delta?.content || delta?.reasoning_content) stream.hasText = true;
  if (reason) message.ending = reason === "length" ? "limit" : "complete";
  if (progress) {
    stream.progress = progress;
    message.figures = { reused: progress.cache, computed: progress.processed - progress.cache };
  }
  if (timings) {
    message.figures = {
      reused: timings.cache_n,
      fromDisk: timings.cache_disk_n ?? 0,
      computed: timings.prompt_n,
      generated: timings.predicted_n,
      context: modelFor(message.model)?.context ?? 0,
      tokensPerSecond: timings.predicted_per_second,
      waitSeconds: timings.prompt_ms / 1000,
    };
    message.preEncoding = timings.pre_encode_n > 0 ? "queued" : "off";
  }
  touch(message);
}

/**
 * Polls, with exponential backoff, until the server has no pre-encoding left to do or cannot report it.
 * @param {Conversation} conversation
 * @param {Message} message
 */
async function awaitPreEncoding(conversation, message) {
  for (let wait = 100; message.preEncoding === "queued" && !streamIn(conversation); wait = Math.min(2 * wait, 5000)) {
    const cache = await getJson("cache", { model: message.model, brief: "1" }).catch(() => undefined);
    if (!cache?.loaded || streamIn(conversation)) return;
    if (cache.pre_encodings_pending === 0) {
      message.preEncoding = "done";
      touch(message);
      saveConversation(conversation);
      return;
    }
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

/**
 * @param {Conversation} conversation
 * @param {ReplyStream} stream
 */
async function receive(conversation, stream) {
  const { message, controller } = stream;
  const request = requestFor(pathTo(conversation, message.id), conversation.settings, message.model);
  let saveAt = performance.now() + SAVE_MILLISECONDS;
  let isAnswered = false;
  for await (const event of streamEvents("v1/chat/completions", request, controller.signal)) {
    // The request may have loaded its model.
    if (!isAnswered && modelFor(message.model)?.status !== "loaded") await refreshModels();
    isAnswered = true;
    applyEvent(stream, event);
    emitThrottled();
    const now = performance.now();
    if (now < saveAt) continue;
    // A conversation is stored whole. With many pictures that is slow, and it gets at most a tenth of the time.
    saveAt = Infinity;
    saveConversation(conversation).then(() => {
      saveAt = now + Math.max(SAVE_MILLISECONDS, 10 * (performance.now() - now));
    });
  }
}

/**
 * Requests the text of an assistant message, or the rest of it if it already has some.
 * @param {Conversation} conversation
 * @param {Message} message
 */
export async function continueReply(conversation, message) {
  stopReply(conversation);
  const model = modelFor(conversation.model)?.id ?? conversation.model;
  touch(Object.assign(message, { model, ending: "", error: "", preEncoding: "", figures: {} }));
  const stream = { message, controller: new AbortController(), hasText: false };
  streams.set(conversation.id, stream);
  repliesChanged.emit();
  saveConversation(conversation);
  try {
    await receive(conversation, stream);
    announce(message.content);
  } catch (error) {
    const isStopped = stream.controller.signal.aborted;
    if (!message.ending)
      Object.assign(message, isStopped ? { ending: "stopped" } : { ending: "failed", error: messageOf(error) });
    announce(message.error || "Stopped.");
  }
  refreshModels(); // the server may have gone, or have unloaded another model for this one
  touch(message);
  if (streamIn(conversation) === stream) streams.delete(conversation.id);
  saveConversation(conversation);
  repliesChanged.emit();
  await awaitPreEncoding(conversation, message);
}

/**
 * @param {Conversation} conversation
 * @param {string} parent  the message to answer
 */
export function startReply(conversation, parent) {
  continueReply(conversation, addMessage(conversation, { role: "assistant", parent }));
}

storeChanged.listen(() => {
  for (const [id, stream] of streams) if (!findConversation(id)) stream.controller.abort();
});
