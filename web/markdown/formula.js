// Shows TeX as MathML, which browsers lay out without fonts or styles from the page. KaTeX does the translation. It is
// fetched for the first formula, and a program that was built without it leaves formulas as TeX.
import { element } from "../base/dom.js";

/** @typedef {{ render: (tex: string, holder: HTMLElement, options: object) => void }} Katex */

const LIBRARY = "../libraries/katex.js";

/** @type {Katex | undefined} */
let katex;
/** @type {Promise<void> | undefined} */
let loading;

async function load() {
  // The file is not an ES module. It puts its export on the window.
  await import(LIBRARY).catch(() => undefined);
  katex = Reflect.get(window, "katex");
}

// The code points of each Unicode math alphabet's A and a, and its letters that are in Letterlike Symbols instead.
/** @type {Record<string, [capitalA: number, smallA: number, older: string]>} */
const ALPHABETS = {
  "double-struck": [0x1d538, 0x1d552, "ℂℍℕℙℚℝℤ"],
  script: [0x1d49c, 0x1d4b6, "ℬℰℱℋℐℒℳℛℯℊℴ"],
  fraktur: [0x1d504, 0x1d51e, "ℭℌℑℜℨ"],
};

/**
 * Chromium ignores `mathvariant`, and would show the real numbers as a plain R. Unicode's math letters replace it.
 * @param {HTMLElement} typeset
 */
function useMathAlphabets(typeset) {
  for (const [variant, [capitalA, smallA, older]] of Object.entries(ALPHABETS)) {
    /** @param {string} letter */
    const inAlphabet = (letter) =>
      [...older].find((each) => each.normalize("NFKC") === letter) ??
      String.fromCodePoint(letter.charCodeAt(0) + (letter < "a" ? capitalA - 0x41 : smallA - 0x61));
    for (const symbol of typeset.querySelectorAll(`mi[mathvariant="${variant}"]`)) {
      symbol.textContent = (symbol.textContent ?? "").replace(/[A-Za-z]/g, inAlphabet);
    }
  }
}

/**
 * @param {string} tex
 * @param {{ isDisplayed: boolean }} options
 */
export function formula(tex, { isDisplayed }) {
  const holder = element("span", { class: isDisplayed ? "formula displayed" : "formula" }, element("code", {}, tex));
  const typeset = () => {
    if (!katex) return;
    const result = element("span");
    try {
      // Without trust, \href and \includegraphics are refused.
      katex.render(tex, result, {
        output: "mathml",
        displayMode: isDisplayed,
        trust: false,
        strict: false,
        maxSize: 10,
        macros: { "\\pmb": "\\boldsymbol" }, // KaTeX's own needs a style attribute, which the page's policy forbids
      });
      useMathAlphabets(result);
      holder.replaceChildren(result);
    } catch {
      holder.title = "This formula is not valid TeX.";
    }
  };
  loading = loading ?? load();
  if (katex) typeset();
  else loading.then(typeset);
  return holder;
}
