// The prefix tree, drawn like a history of commits. A run of tokens is a bar at its position in the prompt. Its
// longest continuation goes on in the same row, and each other one begins a row below.
import { element, fill, part, redraw, sized } from "../base/dom.js";
import { count, counted } from "../base/quantities.js";
import { STATES, legend } from "./legend.js";

/**
 * @typedef {object} Branch
 * @property {number} parent  an earlier index, or -1
 * @property {number} start
 * @property {number} tokens
 * @property {string} state
 * @property {boolean} on_disk
 * @property {number} snapshots
 * @property {string} text
 *
 * @typedef {{ branch: Branch, row: number, parentRow: number }} Placed
 */

const picture = part("tree", HTMLElement);
const detail = part("tree-detail", HTMLElement);

/** @type {Placed[]} in the order of the bars */
let placed = [];
let chosen = 0;

/**
 * @param {Branch[]} tree
 * @returns {Placed[]}  row by row
 */
function place(tree) {
  const reach = tree.map(({ start, tokens }) => start + tokens);
  /** @type {number[][]} the roots, and then each branch's children */
  const children = Array.from({ length: tree.length + 1 }, () => []);
  for (let index = tree.length - 1; index >= 0; --index) {
    const { parent } = tree[index];
    children[parent + 1].push(index);
    if (parent >= 0) reach[parent] = Math.max(reach[parent], reach[index]);
  }
  // A stack, since a tree may be thousands deep. Late forks come out first, so no connecting line crosses a bar.
  const result = [];
  const waiting = children[0].map((index) => ({ index, parentRow: -1, beginsRow: true }));
  for (let row = -1, next = waiting.pop(); next; next = waiting.pop()) {
    if (next.beginsRow) ++row;
    result.push({ branch: tree[next.index], row, parentRow: next.parentRow < 0 ? row : next.parentRow });
    const below = children[next.index + 1].sort((a, b) => reach[a] - reach[b]);
    waiting.push(...below.map((index, rank) => ({ index, parentRow: row, beginsRow: rank < below.length - 1 })));
  }
  return result;
}

/** @param {Branch} branch */
function describe({ start, tokens, state, on_disk: isOnDisk, snapshots }) {
  const facts = [
    `${counted(tokens, "token")} from position ${count(start)}`,
    STATES[state]?.name.toLowerCase(),
    isOnDisk && state !== "disk" && "also on disk",
    snapshots > 0 && counted(snapshots, "snapshot"),
  ];
  return facts.filter(Boolean).join(", ");
}

/** @param {Branch} branch */
function showDetail(branch) {
  const text = element("code", {}, branch.text.replace(/\n/g, "↵") || "This browser did not send its text.");
  fill(detail, [element("b", {}, describe(branch)), text]);
}

/**
 * One bar takes the Tab key, and arrows move on from it.
 * @param {number} index
 * @param {{ takesFocus: boolean }} options
 */
function choose(index, { takesFocus }) {
  const bars = picture.querySelectorAll("button");
  bars[chosen]?.setAttribute("tabindex", "-1");
  chosen = Math.max(0, Math.min(index, bars.length - 1));
  bars[chosen].tabIndex = 0;
  if (takesFocus) bars[chosen].focus();
  showDetail(placed[chosen].branch);
}

/** @param {number} length  in tokens, of the picture's width */
function barsAndLines(length) {
  return placed.flatMap(({ branch, row, parentRow }, index) => {
    const where = { row, start: branch.start / length, share: branch.tokens / length };
    const look = `${STATES[branch.state]?.colour}${branch.on_disk ? " saved" : ""}`;
    const attributes = {
      type: "button",
      class: look,
      tabindex: "-1",
      "aria-label": [describe(branch), branch.text].filter(Boolean).join(": "),
    };
    const bar = sized(element("button", attributes, element("span", {}, branch.text)), where);
    bar.addEventListener("click", () => choose(index, { takesFocus: true }));
    bar.addEventListener("pointerenter", () => showDetail(branch));
    return [row > parentRow && sized(element("i"), { ...where, rise: row - parentRow }), bar];
  });
}

/**
 * Round positions that span the tree. None is so near its end that the number would be cut off.
 * @param {number} longest
 */
function ticksFor(longest) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(longest / 5, 1)));
  const step = magnitude * ([1, 2, 5].find((factor) => 5 * factor * magnitude >= longest) ?? 10);
  return Array.from({ length: Math.ceil((0.88 * longest) / step) }, (_, index) => index * step);
}

/**
 * @param {Branch[]} tree
 * @param {boolean} isCut
 */
export function drawTree(tree, isCut) {
  const length = Math.max(0, ...tree.map(({ start, tokens }) => start + tokens));
  const keys = Object.entries(STATES).map(([state, key]) => {
    const tokens = tree.reduce((sum, branch) => sum + (branch.state === state ? branch.tokens : 0), 0);
    return { ...key, amount: count(tokens) };
  });
  const hasCopies = tree.some((branch) => branch.on_disk && branch.state !== "disk");
  redraw(part("tree-legend", HTMLElement), [keys, hasCopies, isCut], () => [
    legend(hasCopies ? [...keys, { colour: "free saved", name: "Also on disk" }] : keys),
    isCut && element("p", {}, `Only ${count(tree.length)} of the runs are shown and counted.`),
  ]);
  redraw(part("tree-axis", HTMLElement), length, () =>
    ticksFor(length).map((tick) => sized(element("small", {}, count(tick)), { start: tick / length })),
  );

  const hadFocus = picture.contains(document.activeElement);
  const before = placed;
  redraw(picture, tree, () => {
    placed = place(tree);
    sized(picture, { rows: (placed[placed.length - 1]?.row ?? 0) + 1 });
    return tree.length > 0 ? barsAndLines(length) : [element("p", {}, "Nothing of yours is cached yet.")];
  });
  detail.hidden = tree.length === 0;
  if (placed === before || tree.length === 0) return;
  const { start, text } = before[chosen]?.branch ?? {};
  choose(
    placed.findIndex(({ branch }) => branch.start === start && branch.text === text),
    { takesFocus: hadFocus },
  );
}

picture.addEventListener("pointerleave", () => placed[chosen] && showDetail(placed[chosen].branch));
picture.addEventListener("keydown", (event) => {
  /** @param {number} step */
  const inRow = (step) => placed.findIndex(({ row }) => row === placed[chosen].row + step);
  const target = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, ArrowUp: inRow(-1), ArrowDown: inRow(1) }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  if (target >= 0) choose(target, { takesFocus: true });
});
