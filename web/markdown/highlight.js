// Highlights code with Prism, using its tokens and never its HTML. The library is fetched for the first code block, and
// a program that was built without it leaves code uncoloured. cmake/web.cmake lists the languages.
import { element, fill } from "../base/dom.js";

/** @typedef {string | { type: string, alias?: string | string[], content: string | Token[] }} Token */
/** @typedef {{ languages: Record<string, unknown>, tokenize: (code: string, grammar: unknown) => Token[] }} Prism */

const LIBRARY = "../libraries/prism.js";

// Some of Prism's patterns take quadratic time. It gets only the start of long code, and none with a very long line.
const MAX_CODE_LENGTH = 10_000;
const MAX_LINE_LENGTH = 500;
// A language that was once this slow stays uncoloured until the page is reloaded, so that the delay does not repeat.
const SLOW_MILLISECONDS = 250;

/** @type {(groups: Record<string, string>) => Map<string, string>} maps each word of a group to the group's name */
const byWord = (groups) =>
  new Map(Object.entries(groups).flatMap(([name, words]) => words.split(" ").map((word) => [word, name])));

// Names that models use and Prism does not know.
const LANGUAGES = byWord({
  bash: "console fish zsh",
  cpp: "c++ cc cuda h hpp",
  css: "scss",
  go: "golang",
  ini: "conf",
  javascript: "mjs",
  json: "json5 jsonc",
  makefile: "make",
  markup: "vue",
  python: "python3",
  rust: "rs",
  sql: "mysql postgresql sqlite",
});

// The class in markdown.css for each of Prism's token types that has a colour.
const CLASSES = byWord({
  comment: "comment doctype prolog",
  keyword: "atrule boolean important keyword selector tag",
  number: "attr-name constant number",
  string: "attr-value char regex string",
});

/** @type {Prism | undefined} */
let prism;
/** @type {Promise<void> | undefined} */
let loading;
const slowGrammars = new Set();

async function load() {
  // Prism reads this option from the window, and then puts itself there. By default it rewrites the page's code blocks.
  Reflect.set(window, "Prism", { manual: true });
  prism = await import(LIBRARY).then(
    () => Reflect.get(window, "Prism"),
    () => undefined,
  );
}

/**
 * @param {Token} token
 * @returns {(Node | string)[]}
 */
function nodesOf(token) {
  if (typeof token === "string") return [token];
  const children = [token.content].flat().flatMap(nodesOf);
  const name = [token.type, token.alias ?? []].flat().find((each) => CLASSES.has(each));
  return name ? [fill(element("span", { class: CLASSES.get(name) }), children)] : children;
}

/**
 * @param {HTMLElement} holder
 * @param {string} code
 * @param {string} language
 */
function highlight(holder, code, language) {
  const grammar = prism?.languages[LANGUAGES.get(language) ?? language]; // it also holds functions, such as `extend`
  if (!prism || typeof grammar !== "object" || slowGrammars.has(grammar)) return;
  const head = code.length > MAX_CODE_LENGTH ? code.slice(0, code.lastIndexOf("\n", MAX_CODE_LENGTH) + 1) : code;
  if (head.split("\n").some((line) => line.length > MAX_LINE_LENGTH)) return;
  const start = performance.now();
  const tokens = prism.tokenize(head, grammar);
  if (performance.now() - start > SLOW_MILLISECONDS) slowGrammars.add(grammar);
  fill(holder, [...tokens.flatMap(nodesOf), code.slice(head.length)]);
}

/**
 * @param {string} code
 * @param {string} language  as the reply names it
 */
export function highlightedCode(code, language) {
  const holder = element("code", {}, code);
  if (!language) return holder;
  const colour = () => highlight(holder, code, language.toLowerCase());
  loading = loading ?? load();
  if (prism) colour();
  else loading.then(colour);
  return holder;
}
