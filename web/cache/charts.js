// The latest requests: their totals, and charts with a column for each.
import { byId, element, fill, redraw, withCssVars } from "../base/dom.js";
import { count, counted, duration, percent, speed } from "../base/quantities.js";

/**
 * @typedef {object} RequestStats
 * @property {number} time
 * @property {number} prompt_tokens
 * @property {number} cached_tokens
 * @property {number} disk_tokens
 * @property {number} generated_tokens
 * @property {number} prompt_seconds
 * @property {number} generation_seconds
 *
 * @typedef {object} Chart
 * @property {string} id
 * @property {string} title
 * @property {string} colour
 * @property {(request: RequestStats) => number} valueOf  NaN where a request has none
 * @property {(value: number) => string} write
 * @property {number} [top]  of the scale, if it is fixed
 */

// The first token comes from prefill, so it does not count towards the decode speed.
/** @param {RequestStats} request */
const speedOf = ({ generated_tokens: tokens, generation_seconds: seconds }) =>
  tokens > 1 && seconds > 0 ? (tokens - 1) / seconds : NaN;

/** @param {RequestStats} request */
const waitOf = (request) => request.prompt_seconds;

/** @type {Chart[]} */
const CHARTS = [
  {
    id: "hit-chart",
    title: "Prompt reused",
    colour: "idle",
    valueOf: (each) => each.cached_tokens / each.prompt_tokens,
    write: percent,
    top: 1,
  },
  { id: "speed-chart", title: "Generation speed", colour: "active", valueOf: speedOf, write: speed },
  { id: "wait-chart", title: "Wait for the first token", colour: "shared", valueOf: waitOf, write: duration },
];

/** @param {number[]} values */
function median(values) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/** @param {RequestStats} request */
const clockOf = ({ time }) => new Date(1000 * time).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

/**
 * @param {Chart} chart
 * @param {RequestStats[]} requests
 */
function chartOf({ title, colour, valueOf, write, top }, requests) {
  const values = requests.map(valueOf);
  const known = values.filter(Number.isFinite);
  if (known.length === 0) return [element("h2", {}, title), element("p", {}, "No requests to show yet.")];
  const highest = top ?? Math.max(...known);
  const columns = values.map((value, index) => {
    if (!Number.isFinite(value)) return element("span");
    const prompt = counted(requests[index].prompt_tokens, "token");
    const about = `${write(value)} at ${clockOf(requests[index])}, with a prompt of ${prompt}`;
    return element(
      "span",
      { title: about },
      withCssVars(element("i", { class: colour }), { share: highest ? value / highest : 0 }),
    );
  });
  const summary = `${write(known[known.length - 1])} most recently`;
  return [
    element("h2", {}, title),
    element("p", {}, summary),
    element("small", {}, write(highest)),
    fill(element("div", { class: "columns", role: "img", "aria-label": `${title}. ${summary}` }), columns),
    element("small", { class: "times" }, `${counted(requests.length, "request")} since ${clockOf(requests[0])}`),
  ];
}

/** @param {RequestStats[]} requests */
function totalsOf(requests) {
  /** @param {keyof RequestStats} name */
  const sum = (name) => requests.reduce((total, request) => total + request[name], 0);
  /** @type {(name: string, value: number, write: (value: number) => string, note?: string) => HTMLElement} */
  const total = (name, value, write, note) =>
    element(
      "div",
      { class: "card" },
      element("dt", {}, name),
      element("dd", {}, Number.isFinite(value) ? write(value) : "–", note && element("small", {}, note)),
    );
  const fromDisk = sum("disk_tokens") ? `${count(sum("disk_tokens"))} from disk` : "";
  return [
    total("Hit rate", sum("cached_tokens") / sum("prompt_tokens"), percent),
    total("Tokens reused", sum("cached_tokens"), count, fromDisk),
    total("Median speed", median(requests.map(speedOf)), speed),
    total("Median wait", median(requests.map(waitOf)), duration),
  ];
}

/** @param {RequestStats[]} requests  the oldest first */
export function drawRequests(requests) {
  redraw(byId("totals", HTMLElement), requests, () => totalsOf(requests));
  for (const chart of CHARTS) redraw(byId(chart.id, HTMLElement), requests, () => chartOf(chart, requests));
}
