// Turns Markdown into elements. The text chooses among a few fixed tags, and sets no attribute but a checked link.
import { copyButton } from "../base/clipboard.js";
import { arrange, element, fill } from "../base/dom.js";
import { parseBlocks } from "./blocks.js";
import { formula } from "./formula.js";
import { highlight } from "./highlight.js";
import { parseInlines } from "./inlines.js";

/** @typedef {import("./blocks.js").Block} Block */
/** @typedef {import("./inlines.js").Inline} Inline */

// The page's own title is the h1.
const HEADINGS = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"]);

/**
 * A relative address is refused too, as it would lead to this server's own routes.
 * @param {string} target
 */
function safeAddress(target) {
  if (!/^(?:https?:\/\/|mailto:)/i.test(target)) return undefined;
  try {
    return new URL(target).href;
  } catch {
    return undefined;
  }
}

/**
 * An image becomes a link, since loading it would tell its host whatever the model put in the address.
 * @param {Inline & { type: "link" }} link
 * @param {boolean} isInLink
 */
function linkNode({ target, isImage, children }, isInLink) {
  const label = [isImage && "Image: ", ...children.map((child) => inlineNode(child, true))];
  if (isInLink) return fill(element("span"), label);
  const href = safeAddress(target);
  if (!href) return fill(element("span"), [...label, ` (${target})`]);
  const link = element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  return fill(link, children.length > 0 ? label : [...label, href]);
}

/**
 * @param {Inline} inline
 * @param {boolean} isInLink
 * @returns {Node | string}
 */
function inlineNode(inline, isInLink) {
  switch (inline.type) {
    case "text":
      return inline.text;
    case "code":
      return element("code", {}, inline.text);
    case "formula":
      return formula(inline.text, inline);
    case "break":
      return element("br");
    case "link":
      return linkNode(inline, isInLink);
    default:
      return fill(
        element(inline.type),
        inline.children.map((child) => inlineNode(child, isInLink)),
      );
  }
}

/**
 * @param {HTMLElement} parent
 * @param {string} text
 */
function withInlines(parent, text) {
  const nodes = parseInlines(text).map((inline) => inlineNode(inline, false));
  return fill(parent, nodes);
}

/** @param {Block & { type: "code" }} block */
function codeElement({ language, text }) {
  const caption = element(
    "figcaption",
    {},
    element("span", {}, language || "text"),
    copyButton("Copy code", () => text),
  );
  return element(
    "figure",
    {},
    caption,
    element("pre", { tabindex: "0" }, fill(element("code"), highlight(text, language))),
  );
}

/** @param {Block & { type: "list" }} block */
function listElement({ start, items }) {
  const list = start === undefined ? element("ul") : element("ol", { start: start !== 1 && String(start) });
  for (const { checked, blocks } of items) {
    const box = checked !== undefined && element("input", { type: "checkbox", disabled: true, checked });
    list.append(fill(element("li", { class: box && "task" }), [box, ...blocks.map(blockElement)]));
  }
  return list;
}

/** @param {Block & { type: "table" }} block */
function tableElement({ alignments, head, rows }) {
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((cell, column) => withInlines(element(tag, { class: alignments[column] || false }), cell)),
    );
  const body =
    rows.length > 0 &&
    fill(
      element("tbody"),
      rows.map((cells) => row("td", cells)),
    );
  return element(
    "div",
    { class: "table", tabindex: "0" },
    element("table", {}, element("thead", {}, row("th", head)), body),
  );
}

/**
 * @param {Block} block
 * @returns {HTMLElement}
 */
function blockElement(block) {
  switch (block.type) {
    case "paragraph":
      return withInlines(element("p", { dir: "auto" }), block.text);
    case "heading":
      return withInlines(element(HEADINGS[block.level - 1], { dir: "auto" }), block.text);
    case "code":
      return codeElement(block);
    case "formula":
      return formula(block.text, { isDisplayed: true });
    case "quote":
      return fill(element("blockquote"), block.blocks.map(blockElement));
    case "list":
      return listElement(block);
    case "table":
      return tableElement(block);
    default:
      return element("hr");
  }
}

/** Shows a text that may grow. Blocks that have not changed keep their elements, and so the user's selection. */
export class MarkdownView {
  constructor() {
    this.element = element("div", { class: "markdown" });
    this.text = "";
    /** @type {{ key: string, element: HTMLElement }[]} */
    this.shown = [];
  }

  /** @param {string} text */
  show(text) {
    if (text === this.text) return;
    this.text = text;
    this.shown = parseBlocks(text).map((block, index) => {
      const key = JSON.stringify(block);
      return this.shown[index]?.key === key ? this.shown[index] : { key, element: blockElement(block) };
    });
    arrange(
      this.element,
      this.shown.map((shown) => shown.element),
    );
  }
}
