// Charts of the KV cache's page pool, the memory budget and the disk cache.
import { byId, element, fill, redraw, withCssVars } from "../base/dom.js";
import { bytes, count, counted } from "../base/quantities.js";
import { STATES, legend } from "./legend.js";

/** @typedef {import("./view.js").Report} Report */
/** @typedef {import("./legend.js").LegendEntry & { size: number }} Segment */

const MAX_SQUARES = 240;

/** @param {Report} report */
export function drawPool({ pool, page_tokens: pageTokens, page_bytes: pageBytes }) {
  redraw(byId("pool", HTMLElement), [pool, pageBytes], () => {
    const rest = Math.max(0, pool.pages - pool.shared - pool.active - pool.idle);
    const segments = [
      { ...STATES.shared, size: pool.shared },
      { ...STATES.active, size: pool.active },
      { ...STATES.idle, size: pool.idle },
      { colour: "free", name: "Free", meaning: "Free, or in use by other tenants", size: rest },
    ];
    const pagesInSquare = Math.max(1, Math.ceil(pool.pages / MAX_SQUARES));
    // Rounding up lets a single page show. The free squares at the end make room for that.
    const colours = segments.flatMap(({ colour, size }) => Array(Math.ceil(size / pagesInSquare)).fill(colour));
    const squares = colours
      .slice(0, Math.ceil(pool.pages / pagesInSquare))
      .map((colour) => element("i", { class: colour }));
    const columns = Math.max(16, Math.ceil(Math.sqrt(3.5 * squares.length)));
    const scale = `A square is ${pagesInSquare === 1 ? "a page" : counted(pagesInSquare, "page")}.`;
    return [
      element("h2", {}, "Pool"),
      element("p", {}, `${counted(pool.pages, "page")} of ${pageTokens} tokens and ${bytes(pageBytes)} each. ${scale}`),
      withCssVars(fill(element("div", { class: "squares" }), squares), { columns }),
      legend(segments.map((segment) => ({ ...segment, amount: count(segment.size) }))),
    ];
  });
}

/** @param {Segment[]} segments */
function stackedBar(segments) {
  const total = segments.reduce((sum, { size }) => sum + size, 0);
  const present = segments.filter(({ size }) => size > 0);
  const pieces = present.map(({ colour, size }) =>
    withCssVars(element("i", { class: colour }), { share: size / total }),
  );
  return [
    element("div", { class: "stack" }, ...pieces),
    legend(segments.map((segment) => ({ ...segment, amount: bytes(segment.size) }))),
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
  redraw(byId("memory", HTMLElement), [memory, disk], () => [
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
