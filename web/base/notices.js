// Tells the user what has just happened. A notice never times out, so that a slow reader does not miss it. It stays
// until it is dismissed, replaced or cleared.
import { button, byId, element, fill, iconButton } from "./dom.js";

const holder = byId("notices", HTMLElement);

export function clearNotice() {
  holder.replaceChildren();
}

/**
 * @param {string} text
 * @param {{ label: string, act: () => unknown }} [offer]
 */
export function notify(text, offer) {
  const accept = () => {
    clearNotice();
    offer?.act();
  };
  const parts = [
    element("p", {}, text),
    offer && button(offer.label, accept),
    iconButton("close", "Dismiss", clearNotice),
  ];
  fill(holder, [element("div", { class: "notice" }, ...parts)]);
}

/** @param {string} text */
export function warn(text) {
  notify(text);
  holder.firstElementChild?.classList.add("problem");
}

/**
 * For screen readers only.
 * @param {string} text
 */
export function announce(text) {
  fill(byId("announcer", HTMLElement), [element("p", {}, text)]);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
