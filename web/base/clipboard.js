// The button that copies a text.
import { element, fill, icon, iconButton } from "./dom.js";
import { announce, warn } from "./notices.js";

/**
 * The fallback for a page that has no clipboard API, which browsers offer only on localhost and over TLS.
 * @param {string} text
 */
function copyBySelecting(text) {
  const focused = document.activeElement;
  const field = element("textarea", { class: "unseen", readonly: true }, text);
  document.body.append(field);
  field.select();
  const isCopied = document.execCommand("copy");
  field.remove();
  if (focused instanceof HTMLElement) focused.focus();
  return isCopied;
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelecting(text);
  }
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const made = iconButton("copy", label, async () => {
    if (!(await copy(text()))) return warn("The browser refused to copy. Select the text and copy it by hand.");
    announce("Copied.");
    fill(made, [icon("check")]);
    setTimeout(() => fill(made, [icon("copy")]), 1500);
  });
  return made;
}
