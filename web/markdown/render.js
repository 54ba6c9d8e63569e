// Builds DOM nodes from parsed Markdown. A reply's text can only choose among a few fixed tags and classes. The only
// attributes that take a value from it are a checked link and the number that a list starts with.
import { copyButton } from "../base/clipboard.js";
import { element, fill, syncChildren } from "../base/dom.js";
import { formula } from "./formula.js";
import { highlightedCode } from "./highlight.js";
import { parseBlocks, parseInlines } from "./parse.js";

/** @typedef {import("./parse.js").MarkdownNode} MarkdownNode */

/** @type {Record<string, keyof HTMLElementTagNameMap>} the node types that need only a tag around their children */
const TAGS = {
  blockquote: "blockquote",
  bullet_list: "ul",
  em: "em",
  hardbreak: "br",
  hr: "hr",
  s: "del",
  softbreak: "br",
  strong: "strong",
  tbody: "tbody",
  thead: "thead",
  tr: "tr",
};

/** @type {Record<string, keyof HTMLElementTagNameMap>} one level down, because the page's own title is the h1 */
const HEADINGS = { h1: "h2", h2: "h3", h3: "h4", h4: "h5", h5: "h6", h6: "h6" };

/**
 * The URL if it may become a link. A relative URL may not, as it would lead to this server's own routes.
 * @param {string} url
 */
function safeUrl(url) {
  if (!/^(?:https?:\/\/|mailto:)/i.test(url)) return undefined;
  try {
    return new URL(url).href;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} url
 * @param {(Node | string)[]} label
 * @param {{ isInLink: boolean, refused?: string }} options  `refused` replaces it all if the URL is not safe
 */
function renderLink(url, label, { isInLink, refused }) {
  const href = safeUrl(url);
  if (!href && refused) return refused;
  if (isInLink) return fill(element("span"), label);
  if (!href) return fill(element("span"), [...label, ` (${url})`]);
  return fill(element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }), label);
}

/** @param {MarkdownNode} node */
function renderCodeBlock({ info = "", content }) {
  const [language] = info.trim().split(/\s/, 1);
  const code = content.replace(/\n$/, "");
  const copy = copyButton("Copy code", () => code);
  const caption = element("figcaption", {}, element("span", {}, language || "text"), copy);
  return element("figure", {}, caption, element("pre", { tabindex: "0" }, highlightedCode(code, language)));
}

/**
 * An item that starts with [ ] or [x] gets a checkbox, as in GitHub's task lists.
 * @param {MarkdownNode} node
 */
function renderListItem({ children }) {
  const text = children[0]?.type === "paragraph" ? children[0].children[0] : undefined;
  const box = text && /^\[([ xX])\] +/.exec(text.content);
  if (!box) return fill(element("li"), renderAll(children));
  text.content = text.content.slice(box[0].length);
  const checkbox = element("input", { type: "checkbox", disabled: true, checked: box[1] !== " " });
  return fill(element("li", { class: "task" }), [checkbox, ...renderAll(children)]);
}

/**
 * @param {MarkdownNode} node
 * @param {boolean} isInLink
 * @returns {HTMLElement | string}
 */
function render(node, isInLink) {
  const { type, tag = "", content, markup, attributes, children } = node;
  const withChildren = (/** @type {HTMLElement} */ parent) => fill(parent, renderAll(children, isInLink));
  const labelOr = (/** @type {string} */ url) => (children.length > 0 ? renderAll(children, true) : [url]);
  switch (type) {
    case "plain":
      return element("span", { class: "plain", dir: "auto" }, content);
    case "paragraph":
      return withChildren(element("p", { dir: "auto" }));
    case "heading":
      return withChildren(element(HEADINGS[tag], { dir: "auto" }));
    case "ordered_list":
      return withChildren(element("ol", { start: attributes.start?.toString() }));
    case "list_item":
      return renderListItem(node);
    case "table":
      return element("div", { class: "table", tabindex: "0" }, withChildren(element("table")));
    case "th":
    case "td":
      // In a cell, \| is a pipe even within code or a formula. markdown-it 8 leaves the backslash there.
      children[0].content = children[0].content.replaceAll("\\|", "|");
      return withChildren(element(type, { class: /center|right/.exec(attributes.style ?? "")?.[0] }));
    case "fence":
    case "code_block":
      return renderCodeBlock(node);
    case "code_inline":
      return element("code", {}, content);
    case "inline_math":
    case "display_math":
      return formula(content, { isDisplayed: type === "display_math" });
    case "bare_url":
      return renderLink(content, [content], { isInLink, refused: content });
    case "link": {
      // CommonMark reads <std::vector> as a URL too, so a refused autolink keeps its brackets.
      const refused = markup === "autolink" ? `<${attributes.href}>` : undefined;
      return renderLink(attributes.href, labelOr(attributes.href), { isInLink, refused });
    }
    case "image":
      // An image becomes a link, since loading it would tell its host whatever the model put in the URL.
      return renderLink(attributes.src, ["Image: ", ...labelOr(attributes.src)], { isInLink });
    default:
      return type in TAGS ? withChildren(element(TAGS[type])) : content;
  }
}

/**
 * @param {MarkdownNode[]} nodes
 * @returns {(HTMLElement | string)[]}
 */
function renderAll(nodes, isInLink = false) {
  return nodes
    .flatMap((node) => (node.type === "inline" ? parseInlines(node.content) : node))
    .map((node) => render(node, isInLink));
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
      if (this.shown[index]?.key === key) return this.shown[index];
      return { key, element: /** @type {HTMLElement} */ (render(block, false)) };
    });
    syncChildren(
      this.element,
      this.shown.map((shown) => shown.element),
    );
  }
}
