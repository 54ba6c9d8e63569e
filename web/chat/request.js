// Turns a path of a conversation into a request. An earlier message always becomes the same text, or the server's cache
// would miss.

/** @typedef {import("../conversations/conversation.js").Attachment} Attachment */
/** @typedef {import("../conversations/conversation.js").Message} Message */
/** @typedef {import("../conversations/conversation.js").Settings} Settings */

/** Request fields that the user may not set, because the page could not show the reply with other values. */
export const RESERVED_FIELDS = "model messages stream stream_options return_progress pre_encode n tools".split(" ");

/** @param {Attachment} attachment */
function quoted({ name, text }) {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `File ${name}:\n${fence}\n${text}${text.endsWith("\n") ? "" : "\n"}${fence}`;
}

/**
 * Pictures and files come first, so that they stay cached when the question is edited.
 * @param {Message} message
 */
function toApiMessage({ role, content, attachments, reasoning }) {
  const text = [...attachments.filter(({ picture }) => !picture).map(quoted), content].filter(Boolean).join("\n\n");
  const pictures = attachments.flatMap(({ picture: url }) => (url ? [{ type: "image_url", image_url: { url } }] : []));
  const parts = text ? [...pictures, { type: "text", text }] : pictures;
  return { role, content: pictures.length > 0 ? parts : text, reasoning_content: reasoning || undefined };
}

/**
 * @param {Message[]} path  ends with the reply, which the server continues if it has text
 * @param {Settings} settings
 * @param {string} model
 */
export function requestFor(path, { system, reasoning, preEncode, fields }, model) {
  const turns = path.map(toApiMessage).filter(({ content }) => content);
  return {
    reasoning_effort: reasoning || undefined,
    ...Object.fromEntries(Object.entries(fields).filter(([name]) => !RESERVED_FIELDS.includes(name))),
    model: model || undefined,
    messages: system.trim() ? [{ role: "system", content: system }, ...turns] : turns,
    stream: true,
    stream_options: { include_usage: true }, // the timings then come last, once pre-encoding has been queued
    return_progress: true,
    pre_encode: preEncode ? undefined : false,
  };
}
