// Colours the comments, strings, numbers and keywords of code. It knows only how each family of languages writes them,
// which is enough to read by. It never changes the text.
import { element } from "../base/dom.js";

const LONGEST_COLOURED = 100_000;

const SLASHES = String.raw`\/\/.*|\/\*[^]*?(?:\*\/|(?![^]))`;
const HASH = String.raw`(?<![^\s])#.*`;
const DOUBLE = String.raw`"(?:[^"\\\n]|\\.){0,2000}"`;
const SINGLE = String.raw`(?<!\w\w)'(?:[^'\\\n]|\\.){0,2000}'`;
const CHARACTER = String.raw`'(?:[^'\\\n]|\\.{1,9}?)'`; // so that Rust's lifetimes open no string
const TRIPLE = String.raw`"""[^]*?(?:"""|(?![^]))|'''[^]*?(?:'''|(?![^]))`;
const TEMPLATE = "`[^`]*`";

const CONTROL = "break case catch continue default do else false finally for if in return switch throw true try while";

/** @type {[names: string, comment: string, strings: string[], keywords: string][]} */
const FAMILIES = [
  [
    "c h cpp c++ cc hpp cuda cs csharp java kotlin kt swift scala dart glsl",
    SLASHES,
    [DOUBLE, CHARACTER],
    `${CONTROL} auto bool boolean char class const constexpr define delete double enum extends extern final float fun
     func implements import include inline int interface let long namespace new null nullptr override package private
     protected public short sizeof static struct template this typedef typename union unsigned using val var virtual
     void`,
  ],
  [
    "js javascript mjs jsx ts typescript tsx php",
    SLASHES,
    [DOUBLE, SINGLE, TEMPLATE],
    `${CONTROL} as async await class const delete enum export extends from function implements import instanceof
     interface let new null of private public static super this type typeof undefined var void yield`,
  ],
  [
    "rust rs go golang zig",
    SLASHES,
    [DOUBLE, CHARACTER, TEMPLATE],
    `${CONTROL} as async await chan const crate defer dyn enum fn func go impl import interface let loop match mod move
     mut nil package pub range select self Self static struct trait type unsafe use var where`,
  ],
  [
    "python py python3 ruby rb r julia elixir",
    HASH,
    [TRIPLE, DOUBLE, SINGLE],
    `${CONTROL} and as assert async await class def del elif elsif end except False from function global import is
     lambda match module nil None nonlocal not or pass raise True unless with yield`,
  ],
  [
    "sh bash shell zsh fish console powershell dockerfile make makefile cmake perl",
    HASH,
    [DOUBLE, SINGLE],
    "case do done elif else esac exit export fi for function if in local return then until while CMD COPY ENV FROM RUN",
  ],
  ["yaml yml toml ini conf", HASH, [DOUBLE, SINGLE], "true false null"],
  ["json jsonc json5", SLASHES, [DOUBLE], "true false null"],
  ["css scss", String.raw`\/\*[^]*?(?:\*\/|(?![^]))`, [DOUBLE, SINGLE], "important media import"],
  ["html xml svg vue", String.raw`<!--[^]*?(?:-->|(?![^]))`, [DOUBLE], String.raw`(?<=<\/?)[\w:-]+`],
  [
    "sql sqlite mysql postgresql",
    "--.*",
    [DOUBLE, SINGLE],
    `ALTER AND AS ASC BY CASE CREATE DELETE DESC DISTINCT DROP ELSE END FROM GROUP HAVING IN INDEX INNER INSERT INTO IS
     JOIN KEY LEFT LIMIT NOT NULL ON OR ORDER PRIMARY SELECT SET TABLE THEN UNION UPDATE VALUES WHEN WHERE WITH`,
  ],
];

const NUMBER = String.raw`\b(?:0[xX][\da-fA-F_]+|\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?)`;
const KINDS = ["comment", "string", "keyword", "number"]; // one for each group of a pattern

const PATTERNS = new Map(
  FAMILIES.flatMap(([names, comment, strings, keywords]) => {
    const groups = [comment, strings.join("|"), String.raw`\b(?:${keywords.split(/\s+/).join("|")})\b`, NUMBER];
    const pattern = new RegExp(groups.map((group) => `(${group})`).join("|"), "g");
    return names.split(" ").map((name) => [name, pattern]);
  }),
);

/**
 * @param {string} code
 * @param {string} language
 * @returns {(Node | string)[]}
 */
export function highlight(code, language) {
  const pattern = PATTERNS.get(language.toLowerCase());
  if (!pattern || code.length > LONGEST_COLOURED) return [code];
  const pieces = [];
  let end = 0;
  for (const match of code.matchAll(pattern)) {
    const kind = KINDS[match.slice(1).findIndex(Boolean)];
    pieces.push(code.slice(end, match.index), element("span", { class: kind }, match[0]));
    end = (match.index ?? 0) + match[0].length;
  }
  return [...pieces, code.slice(end)];
}
