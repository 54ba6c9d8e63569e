// Reads text files, and shows them in a message.
import { element, icon, iconButton } from "../base/dom.js";
import { bytes } from "../base/quantities.js";

/** @typedef {import("../conversations/conversation.js").Attachment} Attachment */

const MAX_FILE_BYTES = 8 * 2 ** 20; // about two million tokens

/** @param {Uint8Array} data */
function textOf(data) {
  const mark = (data[0] << 8) | data[1];
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(data);
  } catch {
    return undefined;
  }
}

/**
 * @param {File} file
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`It is larger than ${bytes(MAX_FILE_BYTES)}.`);
  const text = textOf(new Uint8Array(await file.arrayBuffer()));
  if (text === undefined || text.includes("\0") || text.startsWith("%PDF-")) {
    throw new Error("The model reads only text, in UTF-8 or UTF-16.");
  }
  return { name: file.name, text };
}

/** @param {Attachment} attachment */
const labelOf = ({ name, text }) => [
  icon("file"),
  element("span", {}, name),
  element("small", {}, bytes(new Blob([text]).size)),
];

/**
 * @param {Attachment} attachment
 * @param {() => void} remove
 */
export function removableChip(attachment, remove) {
  return element(
    "span",
    { class: "chip" },
    ...labelOf(attachment),
    iconButton("close", `Remove ${attachment.name}`, remove),
  );
}

/** @param {Attachment} attachment */
export function foldedFile(attachment) {
  const summary = element("summary", { class: "chip" }, ...labelOf(attachment));
  return element("details", {}, summary, element("pre", { tabindex: "0" }, attachment.text));
}
