// Pictures of the pool's pages, and of the memory budget and the disk.
import { element, fill, part, redraw, sized } from "../base/dom.js";
import { bytes, count, counted } from "../base/quantities.js";
import { STATES, legend } from "./legend.js";

/** @typedef {import("./view.js").Report} Report */
/** @typedef {import("./legend.js").Key & { size: number }} Share */

const MOST_SQUARES = 240;

/** @param {Report} report */
export function drawPool({ pool, page_tokens: pageTokens, page_bytes: pageBytes }) {
  redraw(part("pool", HTMLElement), [pool, pageBytes], () => {
    const rest = Math.max(0, pool.pages - pool.shared - pool.active - pool.idle);
    const shares = [
      { ...STATES.shared, size: pool.shared },
      { ...STATES.active, size: pool.active },
      { ...STATES.idle, size: pool.idle },
      { colour: "free", name: "Free", meaning: "Free, or in use by other tenants", size: rest },
    ];
    const pagesInSquare = Math.max(1, Math.ceil(pool.pages / MOST_SQUARES));
    // Rounding up lets a single page show. The free squares at the end make room for that.
    const colours = shares.flatMap(({ colour, size }) => Array(Math.ceil(size / pagesInSquare)).fill(colour));
    const squares = colours
      .slice(0, Math.ceil(pool.pages / pagesInSquare))
      .map((colour) => element("i", { class: colour }));
    const columns = Math.max(16, Math.ceil(Math.sqrt(3.5 * squares.length)));
    const scale = `A square is ${pagesInSquare === 1 ? "a page" : counted(pagesInSquare, "page")}.`;
    return [
      element("h2", {}, "Pool"),
      element("p", {}, `${counted(pool.pages, "page")} of ${pageTokens} tokens and ${bytes(pageBytes)} each. ${scale}`),
      sized(fill(element("div", { class: "squares" }), squares), { columns }),
      legend(shares.map((share) => ({ ...share, amount: count(share.size) }))),
    ];
  });
}

/** @param {Share[]} shares */
function stackedBar(shares) {
  const total = shares.reduce((sum, { size }) => sum + size, 0);
  const present = shares.filter(({ size }) => size > 0);
  const pieces = present.map(({ colour, size }) => sized(element("i", { class: colour }), { share: size / total }));
  return [
    element("div", { class: "stack" }, ...pieces),
    legend(shares.map((share) => ({ ...share, amount: bytes(share.size) }))),
  ];
}

/** @param {Report["disk"]} disk */
function diskPicture(disk) {
  if (!disk)
    return [element("p", {}, "Nothing is kept on disk. With --cache-dir, the cache outlasts evictions and restarts.")];
  return stackedBar([
    { ...STATES.disk, size: disk.bytes },
    { colour: "free", name: "Free", size: Math.max(0, disk.limit - disk.bytes) },
  ]);
}

/** @param {Report} report */
export function drawMemory({ memory, disk }) {
  const { budget, weights, scratch, pool } = memory;
  redraw(part("memory", HTMLElement), [memory, disk], () => [
    element("h2", {}, "Memory"),
    element("p", {}, `The budget is ${bytes(budget)}. The pool takes its part only as it fills.`),
    ...stackedBar([
      { colour: "weights", name: "Weights", size: weights },
      { colour: "scratch", name: "Scratch", size: scratch },
      { colour: "idle", name: "Pool", size: pool },
      { colour: "free", name: "Rest", size: Math.max(0, budget - weights - scratch - pool) },
    ]),
    element("h2", {}, "Disk"),
    ...diskPicture(disk),
  ]);
}
