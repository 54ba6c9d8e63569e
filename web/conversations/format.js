// The form in which conversations are stored and exported. Every later release must read all earlier versions, so a
// field may be added, with a default here, but never removed or given another meaning.

/** @typedef {import("./conversation.js").Attachment} Attachment */
/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {import("./conversation.js").Message} Message */
/** @typedef {import("./conversation.js").Settings} Settings */

const FORMAT = "samovar-conversations";
const VERSION = 2;

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * Reads the fields of an object. A missing field has a default, and one of another type is an error that names it.
 * @param {unknown} holder
 * @param {string} place
 */
function fieldsOf(holder, place) {
  if (!isObject(holder)) throw new Error(`${place} is not an object.`);
  /** @type {<T>(name: string, fallback: T, kind: string, fits: (value: any) => boolean) => T} */
  const read = (name, fallback, kind, fits) => {
    const value = holder[name] ?? fallback;
    if (!fits(value)) throw new Error(`${place}.${name} is not ${kind}.`);
    return /** @type {any} */ (value);
  };
  return {
    id: () =>
      read("id", "", "1 to 64 letters, digits or dashes", (id) => typeof id === "string" && /^[\w-]{1,64}$/.test(id)),
    /** @param {string} name */
    text: (name) => read(name, "", "a text", (value) => typeof value === "string"),
    /** @param {string} name */
    number: (name) =>
      read(name, 0, "a number from 0 up", (value) => Number.isFinite(value) && value >= 0 && value < 2 ** 52),
    /** @type {(name: string, fallback: boolean) => boolean} */
    flag: (name, fallback) => read(name, fallback, "true or false", (value) => typeof value === "boolean"),
    /** @type {(name: string) => unknown[]} */
    list: (name) => read(name, [], "a list", Array.isArray),
    /** @type {(name: string) => Record<string, unknown>} */
    object: (name) => read(name, {}, "an object", isObject),
    /** @type {<Choice extends string>(name: string, choices: Choice[]) => Choice} */
    oneOf: (name, choices) =>
      read(name, /** @type {any} */ (""), `one of ${JSON.stringify(choices)}`, (value) => choices.includes(value)),
  };
}

/**
 * Any other address than a data URL would let an imported file make the server fetch it.
 * @param {unknown} value
 * @param {string} place
 * @returns {Attachment}
 */
function readAttachment(value, place) {
  const { text } = fieldsOf(value, place);
  const picture = text("picture");
  if (picture && !/^data:image\/(jpeg|png|webp|gif);base64,/.test(picture))
    throw new Error(`${place}.picture is not the data URL of a JPEG, PNG, WebP or GIF file.`);
  return { name: text("name"), text: text("text"), ...(picture && { picture }) };
}

/**
 * @param {unknown} value
 * @param {string} place
 * @returns {Message}
 */
function readMessage(value, place) {
  const fields = fieldsOf(value, place);
  const figures = fields.object("figures");
  const figure = fieldsOf(figures, `${place}.figures`).number;
  return {
    id: fields.id(),
    parent: fields.text("parent"),
    role: fields.oneOf("role", ["user", "assistant"]),
    created: fields.number("created"),
    updated: fields.number("updated"),
    content: fields.text("content"),
    attachments: fields.list("attachments").map((file, at) => readAttachment(file, `${place}.attachments[${at}]`)),
    reasoning: fields.text("reasoning"),
    model: fields.text("model"),
    ending: fields.oneOf("ending", ["", "complete", "limit", "stopped", "failed"]),
    error: fields.text("error"),
    preEncoding: fields.oneOf("preEncoding", ["", "off", "queued", "done"]),
    figures: Object.fromEntries(Object.keys(figures).map((name) => [name, figure(name)])),
  };
}

/**
 * @param {unknown} value
 * @param {string} place
 * @returns {Settings}
 */
export function readSettings(value, place) {
  const { text, flag, object } = fieldsOf(value, place);
  return {
    system: text("system"),
    reasoning: text("reasoning"),
    preEncode: flag("preEncode", true),
    fields: object("fields"),
  };
}

/**
 * @param {unknown} value
 * @param {string} place
 * @returns {Conversation}
 */
function readConversation(value, place) {
  const fields = fieldsOf(value, place);
  const messages = fields.list("messages").map((message, index) => readMessage(message, `${place}.messages[${index}]`));
  if (messages.length === 0) throw new Error(`${place} has no messages.`);
  // With parents first and no id twice, the messages cannot form a cycle.
  const earlier = new Set();
  for (const [index, { id, parent }] of messages.entries()) {
    if (earlier.has(id)) throw new Error(`${place}.messages[${index}] has the id of an earlier message.`);
    if (parent && !earlier.has(parent))
      throw new Error(`${place}.messages[${index}] has no earlier message as its parent.`);
    earlier.add(id);
  }
  return {
    id: fields.id(),
    updated: fields.number("updated"),
    title: fields.text("title") || "Untitled",
    model: fields.text("model"),
    settings: readSettings(fields.object("settings"), `${place}.settings`),
    leaf: earlier.has(fields.text("leaf")) ? fields.text("leaf") : messages[messages.length - 1].id,
    messages,
  };
}

/** @param {unknown} version */
function checkVersion(version) {
  if (typeof version !== "number" || !Number.isInteger(version) || version < 1)
    throw new Error("It has no format version.");
  if (version > VERSION) {
    throw new Error(`It has format version ${version}, and this release reads up to ${VERSION}. Update samovar.`);
  }
}

/**
 * The earliest version that holds them. A release that knows no pictures then opens the rest, and cannot drop any.
 * @param {Conversation[]} conversations
 */
function versionFor(conversations) {
  const attachments = conversations.flatMap(({ messages }) => messages.flatMap((message) => message.attachments));
  return attachments.some(({ picture }) => picture) ? 2 : 1;
}

/** @param {Conversation} conversation */
export const toRecord = (conversation) => ({ version: versionFor([conversation]), ...conversation });

/** @param {unknown} record  from the browser's database */
export function fromRecord(record) {
  checkVersion(isObject(record) && record.version);
  return readConversation(record, "conversation");
}

/** @param {Conversation[]} conversations */
export function writeExport(conversations) {
  return `${JSON.stringify({ format: FORMAT, version: versionFor(conversations), conversations }, null, 1)}\n`;
}

/**
 * Throws an error that names the first problem, so that a file is imported whole or not at all.
 * @param {string} text
 */
export function readExport(text) {
  let file;
  try {
    file = JSON.parse(text);
  } catch {
    throw new Error("It is not JSON, or it is cut short.");
  }
  if (!isObject(file) || file.format !== FORMAT) throw new Error("It is not an export of samovar's conversations.");
  checkVersion(file.version);
  if (!Array.isArray(file.conversations)) throw new Error("It has no list of conversations.");
  return file.conversations.map((conversation, index) => readConversation(conversation, `conversations[${index}]`));
}
