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
  // The file is no module, and leaves its export on the window.
  await import(LIBRARY).catch(() => undefined);
  katex = Reflect.get(window, "katex");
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
      });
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
