// The prefix cache's radix tree, drawn like a commit graph. Each node is a bar at its tokens' position in the prompt.
// The child with the longest continuation stays in the same row, and each other child begins a row below.
import { byId, element, fill, redraw, withCssVars } from "../base/dom.js";
import { count, counted } from "../base/quantities.js";
import { STATES, legend } from "./legend.js";

/**
 * @typedef {object} TreeNode
 * @property {number} parent  an earlier index, or -1
 * @property {number} start
 * @property {number} tokens
 * @property {string} state
 * @property {boolean} on_disk
 * @property {number} snapshots
 * @property {string} text
 *
 * @typedef {{ node: TreeNode, row: number, parentRow: number }} Placed
 */

const picture = byId("tree", HTMLElement);
const detail = byId("tree-detail", HTMLElement);

/** @type {Placed[]} in the order of the bars */
let placed = [];
let chosen = 0;

/**
 * @param {TreeNode[]} tree
 * @returns {Placed[]}  row by row
 */
function place(tree) {
  const reach = tree.map(({ start, tokens }) => start + tokens);
  /** @type {number[][]} the roots, and then each node's children */
  const children = Array.from({ length: tree.length + 1 }, () => []);
  for (let index = tree.length - 1; index >= 0; --index) {
    const { parent } = tree[index];
    children[parent + 1].push(index);
    if (parent >= 0) reach[parent] = Math.max(reach[parent], reach[index]);
  }
  // Depth first with an explicit stack, since a tree may be thousands of nodes deep. Later forks get the upper rows, so
  // that no connecting line crosses a bar.
  const result = [];
  const waiting = children[0].map((index) => ({ index, parentRow: -1, beginsRow: true }));
  for (let row = -1, next = waiting.pop(); next; next = waiting.pop()) {
    if (next.beginsRow) ++row;
    result.push({ node: tree[next.index], row, parentRow: next.parentRow < 0 ? row : next.parentRow });
    const below = children[next.index + 1].sort((a, b) => reach[a] - reach[b]);
    waiting.push(...below.map((index, rank) => ({ index, parentRow: row, beginsRow: rank < below.length - 1 })));
  }
  return result;
}

/** @param {TreeNode} node */
function describe({ start, tokens, state, on_disk: isOnDisk, snapshots }) {
  const facts = [
    `${counted(tokens, "token")} from position ${count(start)}`,
    STATES[state]?.name.toLowerCase(),
    isOnDisk && state !== "disk" && "also on disk",
    snapshots > 0 && counted(snapshots, "snapshot"),
  ];
  return facts.filter(Boolean).join(", ");
}

/** @param {TreeNode} node */
function showDetail(node) {
  const text = element("code", {}, node.text.replace(/\n/g, "↵") || "This browser did not send its text.");
  fill(detail, [element("b", {}, describe(node)), text]);
}

/**
 * Selects a bar. With this roving tabindex, Tab reaches only the selected bar and the arrow keys reach the others.
 * @param {number} index
 * @param {{ takesFocus: boolean }} options
 */
function choose(index, { takesFocus }) {
  const bars = picture.querySelectorAll("button");
  bars[chosen]?.setAttribute("tabindex", "-1");
  chosen = Math.max(0, Math.min(index, bars.length - 1));
  bars[chosen].tabIndex = 0;
  if (takesFocus) bars[chosen].focus();
  showDetail(placed[chosen].node);
}

/** @param {number} length  in tokens, of the picture's width */
function barsAndLines(length) {
  return placed.flatMap(({ node, row, parentRow }, index) => {
    const where = { row, start: node.start / length, share: node.tokens / length };
    const look = `${STATES[node.state]?.colour}${node.on_disk ? " saved" : ""}`;
    const attributes = {
      type: "button",
      class: look,
      tabindex: "-1",
      "aria-label": [describe(node), node.text].filter(Boolean).join(": "),
    };
    const bar = withCssVars(element("button", attributes, element("span", {}, node.text)), where);
    bar.addEventListener("click", () => choose(index, { takesFocus: true }));
    bar.addEventListener("pointerenter", () => showDetail(node));
    return [row > parentRow && withCssVars(element("i"), { ...where, rise: row - parentRow }), bar];
  });
}

/**
 * Round token positions for the axis. None is so near the right edge that its label would be cut off.
 * @param {number} longest
 */
function ticksFor(longest) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(longest / 5, 1)));
  const step = magnitude * ([1, 2, 5].find((factor) => 5 * factor * magnitude >= longest) ?? 10);
  return Array.from({ length: Math.ceil((0.88 * longest) / step) }, (_, index) => index * step);
}

/**
 * @param {TreeNode[]} tree
 * @param {boolean} isCut
 */
export function drawTree(tree, isCut) {
  const length = Math.max(0, ...tree.map(({ start, tokens }) => start + tokens));
  const keys = Object.entries(STATES).map(([state, key]) => {
    const tokens = tree.reduce((sum, node) => sum + (node.state === state ? node.tokens : 0), 0);
    return { ...key, amount: count(tokens) };
  });
  const hasCopies = tree.some((node) => node.on_disk && node.state !== "disk");
  redraw(byId("tree-legend", HTMLElement), [keys, hasCopies, isCut], () => [
    legend(hasCopies ? [...keys, { colour: "free saved", name: "Also on disk" }] : keys),
    isCut && element("p", {}, `Only ${count(tree.length)} of the runs are shown and counted.`),
  ]);
  redraw(byId("tree-axis", HTMLElement), length, () =>
    ticksFor(length).map((tick) => withCssVars(element("small", {}, count(tick)), { start: tick / length })),
  );

  const hadFocus = picture.contains(document.activeElement);
  const before = placed;
  redraw(picture, tree, () => {
    placed = place(tree);
    withCssVars(picture, { rows: (placed[placed.length - 1]?.row ?? 0) + 1 });
    return tree.length > 0 ? barsAndLines(length) : [element("p", {}, "Nothing of yours is cached yet.")];
  });
  detail.hidden = tree.length === 0;
  if (placed === before || tree.length === 0) return;
  const { start, text } = before[chosen]?.node ?? {};
  choose(
    placed.findIndex(({ node }) => node.start === start && node.text === text),
    { takesFocus: hadFocus },
  );
}

picture.addEventListener("pointerleave", () => placed[chosen] && showDetail(placed[chosen].node));
picture.addEventListener("keydown", (event) => {
  /** @param {number} step */
  const inRow = (step) => placed.findIndex(({ row }) => row === placed[chosen].row + step);
  const target = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, ArrowUp: inRow(-1), ArrowDown: inRow(1) }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  if (target >= 0) choose(target, { takesFocus: true });
});
