// The legends of the cache view's charts.
import { element } from "../base/dom.js";

/**
 * `colour` is a class of cache.css.
 * @typedef {{ colour: string, name: string, amount?: string, meaning?: string }} LegendEntry
 */

/** @type {Record<string, LegendEntry>} */
export const STATES = {
  shared: { colour: "shared", name: "Shared", meaning: "Common to several prompts, and stored once" },
  active: { colour: "active", name: "Active", meaning: "In use by one request" },
  idle: { colour: "idle", name: "Idle", meaning: "In memory, ready for reuse" },
  disk: { colour: "disk", name: "On disk", meaning: "Read back when a prompt needs it" },
};

/** @param {LegendEntry[]} keys */
export function legend(keys) {
  const entries = keys.map(({ colour, name, amount, meaning }) =>
    element(
      "li",
      { title: meaning },
      element("i", { class: colour }),
      name,
      amount && " ",
      amount && element("b", {}, amount),
    ),
  );
  return element("ul", { class: "legend" }, ...entries);
}
