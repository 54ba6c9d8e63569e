// Parses Markdown into a tree with markdown-it, whose HTML renderer is never used. This file adds rules for formulas,
// <br> and bare URLs, and limits the work, because some inputs take markdown-it quadratic time. Text that exceeds a
// limit becomes a "plain" node, and so does all text if the program was built without the library.

/**
 * One of markdown-it's tokens, with the tokens up to its closing token as children.
 * @typedef {object} MarkdownNode
 * @property {string} type  the token's type without "_open", or "plain"
 * @property {string} [tag]
 * @property {string} content
 * @property {string} [info]  what follows the opening fence of a code block
 * @property {string} [markup]
 * @property {Record<string, string>} attributes
 * @property {MarkdownNode[]} children
 */

const MAX_DEPTH = 32; // a level of a list counts twice: the list and its item
const MAX_BLOCK_STEPS_PER_CHARACTER = 2;
const MAX_INLINE_LENGTH = 10_000; // characters in one paragraph, heading or table cell
const MAX_FORMULA_LINES = 200;

const DISPLAY_MATH = /\$\$([^$]{1,4000})\$\$|\\\[(?=\s)((?:(?!\\\[)[^]){1,4000}?)\\\]/y;
// As in Pandoc, no space may be just inside the dollars and no digit may follow, so "$5 or $10" is not a formula.
const INLINE_MATH = /\$(?!\s)([^$\n`]{1,500})(?<![\s\\])\$(?![\w$])|\\\(((?:(?!\\\()[^]){1,4000}?)\\\)/y;
const BREAK_TAG = /<br ?\/?>/iy;
const URL_AFTER_SCHEME = /:\/\/(?:[^\s<>()[\]`*"，。）]|\([^\s<>()]{0,200}\)){1,2000}(?<![.,:;!?'_~])/y;

const CJK = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

class TooComplex extends Error {}

/**
 * The match of a sticky pattern at the inline parser's position, which then moves past it.
 * @param {any} state
 * @param {RegExp} pattern
 */
function consume(state, pattern) {
  pattern.lastIndex = state.pos;
  const match = pattern.exec(state.src);
  if (!match || pattern.lastIndex > state.posMax) return undefined;
  state.pos = pattern.lastIndex;
  return match;
}

/**
 * An inline rule that turns a match into one token, whose content is the group that matched.
 * @type {(type: string, pattern: RegExp) => (state: any, isLookahead: boolean) => boolean}
 */
const patternRule = (type, pattern) => (state, isLookahead) => {
  const match = consume(state, pattern);
  if (match && !isLookahead) state.push(type, "", 0).content = (match[1] ?? match[2] ?? "").trim();
  return Boolean(match);
};

/**
 * Runs at the colon, when the scheme is already pending text. The library's own linkifier is not used: it runs after
 * emphasis, which breaks a URL with __init__.py in it, and it reads on through Chinese punctuation.
 * @type {(state: any, isLookahead: boolean) => boolean}
 */
function bareUrlRule(state, isLookahead) {
  const scheme = !isLookahead && state.src[state.pos] === ":" && /\bhttps?$/.exec(state.pending.slice(-6))?.[0];
  const rest = scheme && consume(state, URL_AFTER_SCHEME);
  if (!rest) return false;
  state.pending = state.pending.slice(0, -scheme.length);
  state.push("bare_url", "", 0).content = scheme + rest[0];
  return true;
}

/**
 * A formula on lines of its own, between $$ and $$ or \[ and \]. As a block, its lines cannot start lists or headings.
 * @type {(state: any, first: number, end: number, isLookahead: boolean) => boolean}
 */
function mathBlockRule(state, first, end, isLookahead) {
  const startOf = (/** @type {number} */ line) => state.bMarks[line] + state.tShift[line];
  const opener = state.src.slice(startOf(first), startOf(first) + 2);
  if (opener !== "$$" && opener !== "\\[") return false;
  const closer = opener === "$$" ? "$$" : "\\]";
  const lines = [];
  for (let line = first; line < Math.min(end, first + MAX_FORMULA_LINES) && !state.isEmpty(line); ++line) {
    const text = state.src.slice(startOf(line) + (line === first ? 2 : 0), state.eMarks[line]).trimEnd();
    lines.push(text);
    if (!text.includes(closer)) {
      if (text.startsWith(opener)) return false;
      continue;
    }
    if (text.indexOf(closer) !== text.length - 2) return false;
    if (!isLookahead) {
      state.push("display_math", "", 0).content = lines.join("\n").slice(0, -2).trim();
      state.line = line + 1;
    }
    return true;
  }
  return false;
}

/**
 * Makes the block parser throw TooComplex when it nests too deeply or has used up `env.stepsLeft`. Depth is checked
 * here because the library silently drops the text beyond its own `maxNesting`.
 * @param {any} block  the library's block parser
 */
function limitWork(block) {
  /** @type {(state: any, steps: number) => void} */
  const spend = (state, steps) => {
    state.env.stepsLeft -= steps;
    if (state.env.stepsLeft < 0 || state.level > MAX_DEPTH) throw new TooComplex();
  };
  // Each token is a step. A table pads its short rows, so it can have far more cells than characters.
  block.State = class extends block.State {
    /** @param {unknown[]} token */
    push(...token) {
      spend(this, 1);
      return super.push(...token);
    }
  };
  // So is each line that a blockquote scans. Each of many quotes may scan to the end of the text.
  const tokenize = block.tokenize.bind(block);
  /** @type {(state: any, first: number, end: number) => void} */
  block.tokenize = (state, first, end) => {
    if (state.parentType === "blockquote") spend(state, end - first);
    tokenize(state, first, end);
  };
}

/**
 * CommonMark wants a space beside asterisks that touch punctuation. Chinese, Japanese and Korean set none, as in
 * **注意：**这, so their letters count as one here.
 * @param {any} inline  the library's inline parser
 */
function allowEmphasisBesideCjk(inline) {
  inline.State = class extends inline.State {
    /** @type {(start: number, isAsterisk: boolean) => object} */
    scanDelims(start, isAsterisk) {
      const run = super.scanDelims(start, isAsterisk);
      const [before, after] = [this.src[start - 1] ?? " ", this.src[start + run.length] ?? " "];
      const isBold = isAsterisk && run.length === 2; // a single one may be a glob or a footnote
      run.can_open ||= isBold && CJK.test(before) && /\S/.test(after);
      run.can_close ||= isBold && CJK.test(after) && /\S/.test(before);
      return run;
    }
  };
}

/**
 * The library drops the cells beyond a table's last column, which an unescaped | makes. This adds them to the last
 * cell.
 * @param {any[]} tokens  of the blocks
 * @param {string} source
 */
function keepSurplusCells(tokens, source) {
  const lines = source.split("\n");
  let [line, rest, cell] = [0, "", { content: "" }];
  for (const token of tokens) {
    if (token.type === "tbody_open") line = token.map[0];
    if (token.type === "tr_open" && line > 0) rest = lines[line++];
    if (token.type === "inline" && line > 0) {
      cell = token;
      rest = rest.includes(cell.content) ? rest.slice(rest.indexOf(cell.content) + cell.content.length) : "";
    }
    if (token.type === "tr_close" && /[^\s|>]/.test(rest)) cell.content += rest.replace(/\|\s*$/, "").trimEnd();
    if (token.type === "table_close") [line, rest] = [0, ""];
  }
}

/** @param {(options: object) => any} markdownIt */
function createParser(markdownIt) {
  const md = markdownIt({ html: false, maxNesting: MAX_DEPTH + 1 });
  // render.js decides which URLs become links, and shows the others as they were written.
  md.validateLink = () => true;
  md.normalizeLink = md.normalizeLinkText = (/** @type {string} */ url) => url;
  // With reference links, a short text could repeat one long URL thousands of times.
  md.disable("reference");
  limitWork(md.block);
  allowEmphasisBesideCjk(md.inline);
  // `alt` names the blocks that a formula ends without a blank line.
  md.block.ruler.before("table", "math_block", mathBlockRule, { alt: ["paragraph", "blockquote", "list"] });
  md.inline.ruler.before("escape", "display_math", patternRule("display_math", DISPLAY_MATH));
  md.inline.ruler.before("escape", "inline_math", patternRule("inline_math", INLINE_MATH));
  md.inline.ruler.before("escape", "break_tag", patternRule("hardbreak", BREAK_TAG));
  md.inline.ruler.before("escape", "bare_url", bareUrlRule);
  return md;
}

// index.html loads the library, which is not a module, before this file runs.
const library = Reflect.get(window, "markdownit");
const parser = library && createParser(library);

/** @type {(content: string) => MarkdownNode[]} */
const plain = (content) => [{ type: "plain", content, attributes: {}, children: [] }];

/**
 * Nests a flat list of tokens. The library does not limit the depth of emphasis, so levels beyond ours are flattened.
 * @param {any[]} tokens
 * @returns {MarkdownNode[]}
 */
function toTree(tokens) {
  /** @type {MarkdownNode[][]} the children of each open node, after the list of roots */
  const stack = [[]];
  for (const { type, tag, content, info, markup, attrs, children, nesting } of tokens) {
    const siblings = stack[stack.length - 1];
    if (nesting < 0) {
      stack.pop();
    } else if (nesting > 0 && stack.length > MAX_DEPTH + 1) {
      stack.push(siblings);
    } else {
      const attributes = Object.fromEntries(attrs ?? []);
      const inner = children?.length ? toTree(children) : [];
      siblings.push({ type: type.replace("_open", ""), tag, content, info, markup, attributes, children: inner });
      if (nesting > 0) stack.push(inner);
    }
  }
  return stack[0];
}

/**
 * While a list is streaming in, its first dash would briefly underline the paragraph above as a heading.
 * @param {any[]} tokens
 * @param {string} text
 */
function ignoreTrailingDash(tokens, text) {
  if (!/^[ >]*- ?$/.test(text.slice(text.lastIndexOf("\n") + 1))) return;
  const lineCount = text.split("\n").length;
  const heading = tokens.find(({ type, map }) => type === "heading_open" && map[1] === lineCount);
  if (heading) heading.type = "paragraph_open";
}

/**
 * The blocks of a text. Their "inline" nodes are left for parseInlines, so that an unchanged block costs little.
 * @param {string} text
 */
export function parseBlocks(text) {
  if (!parser) return plain(text);
  const source = text.replace(/\r\n?/g, "\n");
  /** @type {any[]} */
  const tokens = [];
  try {
    parser.block.parse(source, parser, { stepsLeft: 10_000 + MAX_BLOCK_STEPS_PER_CHARACTER * text.length }, tokens);
  } catch (error) {
    if (error instanceof TooComplex) return plain(text);
    throw error;
  }
  keepSurplusCells(tokens, source);
  ignoreTrailingDash(tokens, source);
  return toTree(tokens);
}

/** @param {string} text  the content of an "inline" node */
export function parseInlines(text) {
  if (text.length > MAX_INLINE_LENGTH) return plain(text);
  /** @type {any[]} */
  const tokens = [];
  parser.inline.parse(text, parser, {}, tokens);
  return toTree(tokens);
}
