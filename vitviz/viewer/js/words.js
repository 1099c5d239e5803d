// Numbers, heads and queries as text.

/** @import {Head, Header, Query, Selection} from "./types.js" */
/** @import {Tokens} from "./tokens.js" */

/** @param {unknown} a @param {unknown} b */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @param {number} value */
export const short = (value, digits = 2) =>
  value && value < 1e-4 ? value.toExponential(digits - 1) : `${+value.toPrecision(digits)}`;

/** @param {{name: string}} layer @param {Head} head */
export const headName = (layer, head) => `${layer.name}, ${head === null ? "mean of heads" : `head ${head}`}`;

/** @param {Query} query @param {Tokens} among @param {Header} header */
export function queryName(query, among, header) {
  if (query === null || typeof query === "string") return query ?? header.readout;
  const cell = among.cellOf(query);
  return cell ? `patch (${cell.join(", ")})` : "that place";
}

/** @param {Selection} selection @param {Header} header */
export const crossChoice = (selection, header) =>
  header.crossChoices.find((choice) => choice.query === selection.cross_query);
