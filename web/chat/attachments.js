// Reads text files and pictures, and shows them in a message.
import { element, icon, iconButton } from "../base/dom.js";
import { bytes } from "../base/quantities.js";
import { bytesIn, pictureTypeOf, readPicture } from "./pictures.js";

/** @typedef {import("../conversations/conversation.js").Attachment} Attachment */

const MAX_FILE_BYTES = 8 * 2 ** 20; // about two million tokens

/**
 * @param {Uint8Array} data
 * @param {boolean} isCut  if so, it may end within a character
 */
function textOf(data, isCut) {
  const mark = (data[0] << 8) | data[1];
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(data, { stream: isCut });
  } catch {
    return undefined;
  }
}

/**
 * @param {File} file
 * @param {boolean} modelSees
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file, modelSees) {
  const type = await pictureTypeOf(file);
  if (type && !modelSees) throw new Error("This model cannot see pictures.");
  if (type) return { name: file.name, text: "", picture: await readPicture(file, type) };

  const text = textOf(new Uint8Array(await file.slice(0, MAX_FILE_BYTES).arrayBuffer()), file.size > MAX_FILE_BYTES);
  if (text === undefined || text.includes("\0") || text.startsWith("%PDF-")) {
    const pictures = modelSees ? ", and JPEG, PNG, WebP and GIF pictures" : "";
    throw new Error(`The model reads only text, in UTF-8 or UTF-16${pictures}.`);
  }
  if (file.size > MAX_FILE_BYTES) throw new Error(`It is larger than ${bytes(MAX_FILE_BYTES)}.`);
  return { name: file.name, text };
}

/** @param {Attachment} attachment */
const labelOf = ({ name, text, picture }) => [
  picture ? element("img", { src: picture, alt: "" }) : icon("file"),
  element("span", {}, name),
  element("small", {}, bytes(picture ? bytesIn(picture) : new Blob([text]).size)),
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

/**
 * Unfolded, a text file shows its text, and a picture is as large as fits.
 * @param {Attachment} attachment
 */
export function foldedFile(attachment) {
  if (attachment.picture) {
    const image = element("img", { src: attachment.picture, alt: attachment.name, title: attachment.name });
    return element("details", { class: "picture" }, element("summary", {}, image));
  }
  const summary = element("summary", { class: "chip" }, ...labelOf(attachment));
  return element("details", {}, summary, element("pre", { tabindex: "0" }, attachment.text));
}
