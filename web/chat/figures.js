// A reply's status line: the progress of prefill, and afterwards its speed and token counts.
import { element, withCssVars } from "../base/dom.js";
import { count, counted, duration, percent, speed } from "../base/quantities.js";
import { modelFor, server } from "../server/models.js";

/** @typedef {import("../conversations/conversation.js").Message} Message */

const PRE_ENCODING = {
  off: "Next turn not pre-encoded",
  queued: "Next turn queued for pre-encoding",
  done: "Next turn pre-encoded",
};

/** @type {(fraction: number) => HTMLElement} */
const gauge = (fraction) => withCssVars(element("span", { class: "gauge" }), { share: Math.min(1, fraction) });

/** @type {(name: string, title: string, ...children: (Node | string)[]) => HTMLElement} */
const figure = (name, title, ...children) => element("li", { class: name, title }, ...children);

/** @param {Message} message */
export function figuresOf({ figures, preEncoding, model }) {
  const { reused, fromDisk, computed = 0, generated, context, tokensPerSecond, waitSeconds } = figures;
  if (reused === undefined) return [];
  const used = reused + computed + (generated ?? 0);
  const wait = waitSeconds === undefined ? "" : ` The first token came after ${duration(waitSeconds)}.`;
  return [
    model !== server.models[0]?.id || server.models.length > 1
      ? figure("model", "The model that wrote this", model)
      : "",
    tokensPerSecond ? figure("speed", `${counted(generated ?? 0, "token")} generated`, speed(tokensPerSecond)) : "",
    figure(
      "reuse",
      `Tokens of the prompt that came from the cache, and those that had to be computed.${wait}`,
      `${count(reused)} reused${fromDisk ? ` (${count(fromDisk)} from disk)` : ""}, ${count(computed)} computed`,
    ),
    context
      ? figure(
          "context",
          `${percent(used / context)} of the context`,
          gauge(used / context),
          `${count(used)} / ${count(context)} context`,
        )
      : "",
    preEncoding &&
      figure(
        `pre-encoding ${preEncoding}`,
        "A pre-encoded turn computes only your new message",
        PRE_ENCODING[preEncoding],
      ),
  ];
}

/**
 * The progress bar and its text, which are shown until the first token.
 * @param {import("./replies.js").ReplyStream} stream
 */
export function progressOf({ progress, message }) {
  if (!progress) {
    const isLoading = (modelFor(message.model)?.status ?? "loaded") !== "loaded";
    return [
      element("progress", { "aria-label": "Waiting" }),
      isLoading ? `Loading ${message.model}…` : "Waiting for the model…",
    ];
  }
  const { total, cache, processed, time_ms: milliseconds } = progress;
  const secondsLeft = processed > cache ? ((milliseconds / 1000) * (total - processed)) / (processed - cache) : 0;
  const left = secondsLeft >= 2 ? `, about ${duration(Math.round(secondsLeft))} left` : "";
  return [
    element("progress", { "aria-label": "Prompt", max: String(total), value: String(processed) }),
    `Read ${count(processed)} of ${counted(total, "token")}${cache ? `, ${count(cache)} from the cache` : ""}${left}`,
  ];
}
