// Reads a picture into a data URL of the file's own bytes, by which the server's cache knows it again.
import { element } from "../base/dom.js";
import { bytes, count } from "../base/quantities.js";

const MAX_PICTURE_BYTES = 20 * 2 ** 20; // as base64, it still fits in the server's default limit on a request
const MAX_PIXELS = 2 ** 26; // the server's limit

/** How the files of each media type begin. A file's name and its own `type` are often wrong. */
const STARTS = {
  "image/jpeg": /^\xff\xd8\xff/,
  "image/png": /^\x89PNG/,
  "image/webp": /^RIFF[^]{4}WEBP/,
  "image/gif": /^GIF8[79]a/,
};

/**
 * @param {File} file
 * @returns {Promise<string | undefined>}  its media type, if it is a picture that the server reads
 */
export async function pictureTypeOf(file) {
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 12).arrayBuffer()));
  return Object.entries(STARTS).find(([, pattern]) => pattern.test(start))?.[0];
}

/** @type {(blob: Blob) => Promise<string>} */
const dataUrlOf = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

/** @type {(url: string) => Promise<HTMLImageElement>} */
const loaded = (url) =>
  new Promise((resolve, reject) => {
    const image = element("img", { src: url });
    image.onload = () => resolve(image);
    image.onerror = () => reject(new Error("The picture is damaged. Save or download it again."));
  });

/**
 * @param {File} file
 * @param {string} type  from pictureTypeOf()
 */
export async function readPicture(file, type) {
  if (file.size > MAX_PICTURE_BYTES) throw new Error(`It is larger than ${bytes(MAX_PICTURE_BYTES)}. Scale it down.`);
  const url = await dataUrlOf(new Blob([file], { type }));
  const { naturalWidth: width, naturalHeight: height } = await loaded(url);
  if (width * height > MAX_PIXELS) throw new Error(`It has more than ${count(MAX_PIXELS)} pixels. Scale it down.`);
  return url;
}

/**
 * The size of the file that a data URL holds, to within its padding.
 * @param {string} url
 */
export const bytesIn = (url) => Math.floor(((url.length - url.indexOf(",") - 1) * 3) / 4);
