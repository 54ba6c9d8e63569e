// Splits a block's text into emphasis, code, links and formulas, in one pass. What is not closed stays text. Every
// pattern has a bounded reach, and so has the stack of open marks, so that no reply can stall the page.

/**
 * @typedef {{ type: "text" | "code", text: string }
 *   | { type: "formula", text: string, isDisplayed: boolean }
 *   | { type: "break" }
 *   | { type: "em" | "strong" | "del", children: Inline[] }
 *   | { type: "link", target: string, isImage: boolean, children: Inline[] }} Inline
 *
 * A run of *, _ or ~, or a bracket, that something later may close. Until then it is a text among the inlines.
 * @typedef {{ mark: { type: "text", text: string }, index: number }} Opener
 */

const MOST_OPENERS = 32;

const SPECIAL = /[\\`$<&*_~[\]\n]|!\[|\bhttps?:\/\//g;
const CODE = /(`{1,16})(?!`)([^]{1,4000}?)(?<!`)\1(?!`)/y;
const DISPLAYED_FORMULA = /\$\$([^$]{1,4000})\$\$|\\\[(?=\s)((?:(?!\\\[)[^]){1,4000}?)\\\]/y;
// As in Pandoc, the dollars must hug the formula, and no digit may follow. "$5 or $10" is then no formula.
const FORMULA = /\$(?!\s)([^$\n`]{1,500})(?<![\s\\])\$(?![\w$])|\\\(((?:(?!\\\()[^]){1,4000}?)\\\)/y;
const ESCAPE = /\\([!-/:-@[-`{-~])/y;
const BREAK = /\\?\n|<br ?\/?>/iy;
const BRACKETED_ADDRESS = /<((?:https?:\/\/|mailto:)[^\s<>]{1,2000})>/y;
const BARE_ADDRESS = /https?:\/\/(?:[^\s<>()[\]`*"，。）]|\([^\s<>()]{0,200}\)){1,2000}/y;
const ENTITY = /&(?:#(\d{1,6})|#[xX]([\da-fA-F]{1,5})|(amp|lt|gt|quot|apos|nbsp));/y;
const RUN = /\*+|_+|~+/y;
const TARGET = /\]\( ?(?:<([^<>\n]{0,2000})>|((?:[^\s()]|\([^\s()]{0,200}\)){0,2000}))(?: "[^"\n]{0,500}")? ?\)/y;

/** @type {Record<string, string>} */
const NAMED_ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0" };

/** @type {(text: string) => { type: "text", text: string }} */
const plain = (text) => ({ type: "text", text });

/** @type {(target: string) => Inline} */
const address = (target) => ({ type: "link", target, isImage: false, children: [plain(target)] });

/** @param {string} text */
function codeOf(text) {
  const line = text.replace(/\n/g, " ");
  return line.startsWith(" ") && line.endsWith(" ") && line.trim() ? line.slice(1, -1) : line;
}

/** @param {string[]} match */
function characterOf([, decimal, hexadecimal, name]) {
  return name ? NAMED_ENTITIES[name] : String.fromCodePoint(decimal ? Number(decimal) : parseInt(hexadecimal, 16));
}

/** @type {[RegExp, (match: string[]) => Inline][]} what needs no opener, in the order of trying */
const ATOMS = [
  [CODE, (match) => ({ type: "code", text: codeOf(match[2]) })],
  [/`+/y, (match) => plain(match[0])],
  [DISPLAYED_FORMULA, (match) => ({ type: "formula", text: (match[1] ?? match[2]).trim(), isDisplayed: true })],
  [FORMULA, (match) => ({ type: "formula", text: (match[1] ?? match[2]).trim(), isDisplayed: false })],
  [ESCAPE, (match) => plain(match[1])],
  [BREAK, () => ({ type: "break" })],
  [BRACKETED_ADDRESS, (match) => address(match[1])],
  [ENTITY, (match) => plain(characterOf(match))],
];

/** @param {string} character */
const isPunctuation = (character) => /[\p{P}\p{S}]/u.test(character);

/**
 * CommonMark's rule for whether a run touches the text on its inner side. Chinese, Japanese and Korean put no space
 * beside a marked phrase, so their letters count as one.
 * @param {string} inner
 * @param {string} outer
 */
function flanks(inner, outer) {
  return /\S/.test(inner) && (!isPunctuation(inner) || isPunctuation(outer) || /[\s\u2e80-\ud7af]/.test(outer));
}

class InlineParser {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.at = 0;
    /** @type {Inline[]} */
    this.inlines = [];
    /** @type {Opener[]} */
    this.openers = [];
  }

  parse() {
    for (;;) {
      SPECIAL.lastIndex = this.at;
      const next = SPECIAL.exec(this.text)?.index ?? this.text.length;
      if (next > this.at) this.inlines.push(plain(this.text.slice(this.at, next)));
      this.at = next;
      if (next === this.text.length) return this.inlines;
      if (this.readAtom() || this.readBareAddress() || this.readRun() || this.readBracket()) continue;
      this.inlines.push(plain(this.text[this.at++]));
    }
  }

  /** @param {RegExp} pattern  sticky */
  take(pattern) {
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at = pattern.lastIndex;
    return match;
  }

  /** @param {string} text */
  open(text) {
    const mark = plain(text);
    if (this.openers.length < MOST_OPENERS) this.openers.push({ mark, index: this.inlines.length });
    this.inlines.push(mark);
  }

  /**
   * The place on the stack of the latest opener that ends with this character, or -1.
   * @param {string} character
   */
  latest(character) {
    return this.openers.map(({ mark }) => mark.text.slice(-1)).lastIndexOf(character);
  }

  readAtom() {
    return ATOMS.some(([pattern, make]) => {
      const match = this.take(pattern);
      return match && this.inlines.push(make(match));
    });
  }

  readBareAddress() {
    const match = this.take(BARE_ADDRESS);
    if (!match) return false;
    let target = match[0];
    while (/[.,:;!?'_~]/.test(target[target.length - 1])) target = target.slice(0, -1);
    this.at -= match[0].length - target.length;
    this.inlines.push(address(target));
    return true;
  }

  readRun() {
    const before = this.text[this.at - 1] ?? " ";
    const run = this.take(RUN)?.[0];
    if (!run) return false;
    const after = this.text[this.at] ?? " ";
    const isMark = run[0] === "~" ? run.length === 2 : run.length <= 3;
    const [left, right] = [isMark && flanks(after, before), isMark && flanks(before, after)];
    // An underscore within a word, as in snake_case, is no mark.
    const opens = left && (run[0] !== "_" || !right || isPunctuation(before));
    const closes = right && (run[0] !== "_" || !left || isPunctuation(after));
    const rest = closes ? this.close(run, opens) : run;
    if (rest && opens) this.open(rest);
    else if (rest) this.inlines.push(plain(rest));
    return true;
  }

  /**
   * @param {string} run
   * @param {boolean} mayOpen
   * @returns {string}  what is left of the run
   */
  close(run, mayOpen) {
    let rest = run;
    for (let place = this.latest(run[0]); rest && place >= 0; place = this.latest(run[0])) {
      const { mark, index } = this.openers[place];
      // In *a**b**c*, the second run opens.
      if (mayOpen && mark.text.length + rest.length === 3) break;
      const used = Math.min(2, mark.text.length, rest.length);
      const type = run[0] === "~" ? "del" : used === 2 ? "strong" : "em";
      const children = this.inlines.splice(index + 1);
      this.inlines.push({ type, children });
      mark.text = mark.text.slice(used);
      rest = rest.slice(used);
      this.openers.length = mark.text ? place + 1 : place;
    }
    return rest;
  }

  readBracket() {
    const opening = this.take(/!?\[/y);
    if (opening) {
      this.open(opening[0]);
      return true;
    }
    const place = this.text[this.at] === "]" ? this.latest("[") : -1;
    if (place < 0) return false;
    const [{ mark, index }] = this.openers.splice(place, 1);
    const match = this.take(TARGET);
    if (!match) return false;
    const children = this.inlines.splice(index).slice(1);
    const target = (match[1] ?? match[2]).replace(/\\([!-/:-@[-`{-~])/g, "$1");
    this.inlines.push({ type: "link", target, isImage: mark.text === "![", children });
    this.openers.length = place;
    return true;
  }
}

/** @param {string} text */
export const parseInlines = (text) => new InlineParser(text).parse();
