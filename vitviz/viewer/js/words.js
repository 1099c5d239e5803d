// Numbers, heads and queries as text.

/** @import {Head, Query, Selection, Side} from "./types.js" */
/** @import {Tokens} from "./tokens.js" */

/** @param {unknown} a @param {unknown} b */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @param {number} value */
export function short(value, digits = 2) {
  const size = Math.abs(value);
  return (value < 0 ? "−" : "") + (size && size < 1e-4 ? size.toExponential(digits - 1) : +size.toPrecision(digits));
}

/** @param {{name: string}} layer @param {Head} head */
export const headName = (layer, head) => `${layer.name}, ${head === null ? "mean of heads" : `head ${head}`}`;

/** Those along the model's first axis, which need not be the ones shown. @param {Side} side */
export function slicesName({ stack }) {
  if (stack?.isClip) return "frames";
  const own = stack?.cuts.find(({ through, sides }) => through === 0 && sides);
  return own ? `${own.name} slices` : "slices";
}

/** @param {Query} query @param {Tokens} among @param {Side} side */
export function queryName(query, among, side) {
  if (query === null || typeof query === "string") return query ?? side.readout;
  const cell = among.cellOf(query);
  return cell ? `patch (${cell.join(", ")})` : "that place";
}

/** @param {Selection} selection @param {Side} side */
export const crossChoice = (selection, side) =>
  side.crossChoices.find((choice) => choice.query === selection.cross_query);
