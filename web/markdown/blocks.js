// Splits Markdown into blocks: CommonMark's, GitHub's tables and task lists, and displayed formulas. HTML is ordinary
// text. Any prefix of a document is a document, as a reply is parsed again and again while it arrives.

/**
 * @typedef {{ checked: boolean | undefined, blocks: Block[] }} Item
 * @typedef {{ type: "paragraph", text: string }
 *   | { type: "heading", level: number, text: string }
 *   | { type: "code", language: string, text: string }
 *   | { type: "formula", text: string }
 *   | { type: "rule" }
 *   | { type: "quote", blocks: Block[] }
 *   | { type: "list", start: number | undefined, items: Item[] }
 *   | { type: "table", alignments: string[], head: string[], rows: string[][] }} Block
 *
 * Reads the block that begins at a line, if it is of the reader's kind. `end` is the first line after it.
 * @typedef {(lines: string[], at: number, depth: number) => { block: Block, end: number } | undefined} Reader
 */

const DEEPEST = 12; // quotes and lists within these stay text
const MOST_COLUMNS = 64;
const LONGEST_FORMULA = 200; // lines

const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})[ \t]*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]|$)/;
const QUOTE = /^ {0,3}> ?/;
const MARKER = /^( *)([-+*]|\d{1,9}[.)])(?: {1,4}(?! )|[ \t]|$)/;
const UNDERLINE = /^ {0,3}(?:=+|-+)[ \t]*$/;
const FORMULA = /^\s*(\$\$|\\\[)/;

/** @param {string} line */
const isBlank = (line) => !/\S/.test(line);

/** @param {string} line */
const isRule = (line) => /^ {0,3}[-*_]/.test(line) && /^(?:-{3,}|\*{3,}|_{3,})$/.test(line.replace(/[ \t]/g, ""));

/** @param {string} line */
function indentOf(line) {
  let columns = 0;
  for (let i = 0; line[i] === " " || line[i] === "\t"; ++i) columns += line[i] === " " ? 1 : 4 - (columns % 4);
  return columns;
}

/**
 * Tabs beyond the columns stay tabs, which matters in code.
 * @param {string} line
 * @param {number} columns
 */
function outdent(line, columns) {
  let taken = 0;
  let i = 0;
  for (; taken < columns && (line[i] === " " || line[i] === "\t"); ++i) taken += line[i] === " " ? 1 : 4 - (taken % 4);
  return " ".repeat(Math.max(0, taken - columns)) + line.slice(i);
}

/** @param {string} line */
function markerOf(line) {
  const match = isRule(line) ? null : MARKER.exec(line);
  if (!match) return undefined;
  const [whole, indent, sign] = match;
  const number = sign.length > 1 ? parseInt(sign, 10) : undefined;
  const width = Math.max(whole.length, indent.length + sign.length + 1);
  return { indent: indent.length, width, kind: sign.slice(-1), number, rest: line.slice(whole.length) };
}

/**
 * Whether the line ends a paragraph by beginning something else.
 * @param {string[]} lines
 * @param {number} at
 */
function interrupts(lines, at) {
  const line = lines[at];
  if (isBlank(line) || FENCE.test(line) || HEADING.test(line) || QUOTE.test(line) || isRule(line)) return true;
  const marker = markerOf(line);
  // A sentence may wrap before a year and a full stop.
  if (marker && marker.indent < 4 && marker.rest && (marker.number ?? 1) < 100) return true;
  return Boolean(readFormula(lines, at) ?? alignmentsOf(lines, at));
}

/** @type {Reader} */
function readFence(lines, at) {
  const [, indent, fence, language] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return undefined;
  /** @param {string} line */
  const closes = (line) => indentOf(line) < 4 && line.trim().startsWith(fence) && /^(?:`+|~+)$/.test(line.trim());
  let end = at + 1;
  while (end < lines.length && !closes(lines[end])) ++end;
  const text = lines.slice(at + 1, end).map((line) => outdent(line, indent.length));
  return { block: { type: "code", language, text: text.join("\n") }, end: end + 1 };
}

/** @type {Reader} */
function readIndentedCode(lines, at) {
  let end = at;
  while (end < lines.length && (indentOf(lines[end]) >= 4 || isBlank(lines[end]))) ++end;
  if (end === at) return undefined;
  const text = lines.slice(at, end).map((line) => outdent(line, 4));
  return { block: { type: "code", language: "", text: text.join("\n").trimEnd() }, end };
}

/** @type {Reader} */
function readFormula(lines, at) {
  const opening = FORMULA.exec(lines[at]);
  if (!opening) return undefined;
  const closing = opening[1] === "$$" ? "$$" : "\\]";
  const text = [];
  for (let end = at; end < Math.min(lines.length, at + LONGEST_FORMULA) && !isBlank(lines[end]); ++end) {
    const line = (end === at ? lines[at].slice(opening[0].length) : lines[end]).trimEnd();
    const place = line.indexOf(closing);
    text.push(place < 0 ? line : line.slice(0, place));
    if (place < 0) continue;
    const isAlone = place + closing.length === line.length;
    return isAlone ? { block: { type: "formula", text: text.join("\n").trim() }, end: end + 1 } : undefined;
  }
  return undefined;
}

/** @type {Reader} */
function readHeading(lines, at) {
  const opening = HEADING.exec(lines[at]);
  if (!opening) return undefined;
  const text = lines[at]
    .slice(opening[0].length)
    .trim()
    .replace(/(?:^|\s)#+$/, "")
    .trimEnd();
  return { block: { type: "heading", level: opening[1].length, text }, end: at + 1 };
}

/** @type {Reader} */
function readRule(lines, at) {
  return isRule(lines[at]) ? { block: { type: "rule" }, end: at + 1 } : undefined;
}

/** @type {Reader} */
function readQuote(lines, at, depth) {
  if (depth >= DEEPEST || !QUOTE.test(lines[at])) return undefined;
  const inner = [];
  let end = at;
  for (; end < lines.length; ++end) {
    if (!QUOTE.test(lines[end]) && (isBlank(inner[inner.length - 1]) || interrupts(lines, end))) break;
    inner.push(lines[end].replace(QUOTE, ""));
  }
  return { block: { type: "quote", blocks: blocksOf(inner, depth + 1) }, end };
}

/**
 * @param {string[]} lines
 * @param {number} at
 * @param {{ indent: number, width: number, rest: string }} marker
 */
function linesOfItem(lines, at, marker) {
  const inner = [marker.rest];
  let end = at + 1;
  for (; end < lines.length; ++end) {
    const line = lines[end];
    // Models often indent by two under "1.", where CommonMark wants three.
    const isWithin = isBlank(line) || indentOf(line) >= Math.min(marker.width, marker.indent + 2);
    if (!isWithin && (isBlank(lines[end - 1]) || markerOf(line) || interrupts(lines, end))) break;
    inner.push(outdent(line, marker.width));
  }
  return { inner, end };
}

/** @type {Reader} */
function readList(lines, at, depth) {
  const first = markerOf(lines[at]);
  if (depth >= DEEPEST || !first) return undefined;
  const items = [];
  let end = at;
  while (end < lines.length) {
    const marker = markerOf(lines[end]);
    if (!marker || marker.kind !== first.kind) break;
    const box = /^\[([ xX])\] +/.exec(marker.rest);
    const item = linesOfItem(lines, end, { ...marker, rest: marker.rest.slice(box?.[0].length) });
    items.push({ checked: box ? box[1] !== " " : undefined, blocks: blocksOf(item.inner, depth + 1) });
    end = item.end;
  }
  return { block: { type: "list", start: first.number, items }, end };
}

/** @param {string} line */
function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells[cells.length - 1] === "") cells.pop();
  return cells.map((cell) => cell.trim().replace(/\\\|/g, "|"));
}

/**
 * Each column's alignment, if a table begins at the line.
 * @param {string[]} lines
 * @param {number} at
 */
function alignmentsOf(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return undefined;
  const dashes = cellsOf(lines[at + 1]);
  if (dashes.length === 0 || dashes.length > MOST_COLUMNS || !dashes.every((cell) => /^:?-+:?$/.test(cell)))
    return undefined;
  if (cellsOf(lines[at]).length !== dashes.length) return undefined;
  return dashes.map((cell) => (cell.endsWith(":") ? (cell.startsWith(":") ? "center" : "right") : ""));
}

/** @type {Reader} */
function readTable(lines, at) {
  const alignments = alignmentsOf(lines, at);
  if (!alignments) return undefined;
  const rows = [];
  let end = at + 2;
  for (; end < lines.length && lines[end].includes("|") && !interrupts(lines, end); ++end) {
    const cells = cellsOf(lines[end]);
    // GitHub drops the cells that have no column. Here the last column takes them, so that no text is lost.
    const last = cells.splice(alignments.length - 1).join(" | ");
    rows.push([...alignments.slice(1).map((_, column) => cells[column] ?? ""), last]);
  }
  return { block: { type: "table", alignments, head: cellsOf(lines[at]), rows }, end };
}

/**
 * @param {string[]} lines
 * @param {number} at
 * @returns {{ block: Block, end: number }}
 */
function readParagraph(lines, at) {
  let end = at + 1;
  while (end < lines.length && !UNDERLINE.test(lines[end]) && !interrupts(lines, end)) ++end;
  const text = lines
    .slice(at, end)
    .map((line) => line.trim())
    .join("\n");
  if (end === lines.length || !UNDERLINE.test(lines[end])) return { block: { type: "paragraph", text }, end };
  // A lone dash is the beginning of a list that is still arriving.
  if (lines[end].trim() === "-") return { block: { type: "paragraph", text }, end };
  return { block: { type: "heading", level: lines[end].includes("=") ? 1 : 2, text }, end: end + 1 };
}

const READERS = [readIndentedCode, readFence, readFormula, readHeading, readRule, readQuote, readList, readTable];

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {Block[]}
 */
function blocksOf(lines, depth) {
  const blocks = [];
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      ++at;
      continue;
    }
    let read;
    for (const reader of READERS) read = read ?? reader(lines, at, depth);
    read = read ?? readParagraph(lines, at);
    blocks.push(read.block);
    at = read.end;
  }
  return blocks;
}

/** @param {string} text */
export const parseBlocks = (text) => blocksOf(text.split(/\r\n?|\n/), 0);
