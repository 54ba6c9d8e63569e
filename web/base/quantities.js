// Formats numbers for display. The page is in English, and so are its separators.

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en");

/**
 * @param {number} value
 * @param {string} noun  in the singular
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
const rounded = (value) => (value >= 100 ? count(value) : String(Number(value.toPrecision(3))));

/** @param {number} fraction */
export const percent = (fraction) =>
  fraction > 0 && fraction < 0.01 ? "<1%" : `${Math.floor(100 * fraction + 1e-9)}%`;

/** @param {number} tokensPerSecond */
export const speed = (tokensPerSecond) => `${rounded(tokensPerSecond)} tokens/s`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${count(1000 * seconds)} ms`;
  return seconds < 120 ? `${Number(seconds.toFixed(1))} s` : `${count(seconds / 60)} min`;
}

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${rounded(value / 1024 ** power)} ${units[power]}`;
}
