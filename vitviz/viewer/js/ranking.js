// The heads in order of a measure. It is taken for the selection's query, so that nothing moves under the pointer.

import { shareInside } from "./maps.js";
import { Layer } from "./weights.js";

/** @import {Frame} from "./frame.js" */
/** @import {Header} from "./types.js" */
/** @import {AnyLayer} from "./weights.js" */
/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} best  What to call the highest heads.
 * @property {(value: number) => string} written
 * @property {(frame: Frame, layer: AnyLayer, column: number) => number[] | null} of
 *   For each head, and then their mean.
 * @typedef {ReturnType<typeof rankingOf>} Ranking
 */

const percent = (/** @type {number} */ share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;

/** @type {Record<string, Measure>} */
const MEASURES = {
  distance: {
    name: "Mean distance (px)",
    best: "Furthest",
    written: (distance) => `${distance.toFixed(0)} px`,
    of: (_, layer) => (layer instanceof Layer ? layer.sent.stats.map(([distance]) => distance) : null),
  },
  slice_distance: {
    name: "Mean distance across frames or slices",
    best: "Furthest",
    written: (distance) => distance.toFixed(1),
    of: (_, layer) => (layer instanceof Layer ? layer.sent.stats.map(([, , , across]) => across) : null),
  },
  entropy: {
    name: "Entropy (nats)",
    best: "Widest",
    written: (entropy) => entropy.toFixed(2),
    of: (_, layer) => (layer instanceof Layer ? layer.sent.stats.map(([, entropy]) => entropy) : null),
  },
  region: {
    name: "Share of the map inside the region",
    best: "Most inside",
    written: percent,
    of: ({ selection: { region }, sight, maps }, _, column) =>
      region && maps[column][0]
        ? maps[column].map((map) => (map ? shareInside(sight.throughout(map), region) : 0))
        : null,
  },
  change: {
    name: "Share of the attention that moved",
    best: "Most changed",
    written: percent,
    of: ({ weights }, _, column) => weights.parcel.header.pair?.changes?.[column] ?? null,
  },
};

/** A change needs two models whose heads correspond. @param {string} order @param {Header} header */
export const canOrderBy = (order, { pair, sides }) =>
  Boolean({ change: pair?.changes ?? false, slice_distance: sides[0].stack ?? false }[order] ?? true);

/** The order that can be shown. @param {Frame} frame */
export const orderOf = ({ weights, selection: { order } }) =>
  canOrderBy(order, weights.parcel.header) ? order : "number";

/** A region belongs to one picture, and the order to all. @param {Frame} frame */
export const awaitsRegion = ({ selection }) => selection.order === "region" && !selection.region;

/** @param {Frame} frame  Without a pointer. */
export function rankingOf(frame) {
  const { columns } = frame.weights;
  const wantsOrder = orderOf(frame) !== "number" && !awaitsRegion(frame);
  const key = frame.between ? "change" : wantsOrder ? orderOf(frame) : "distance";
  const measure = MEASURES[key];
  const values = columns.map((layer, column) => measure.of(frame, layer, column));
  const heads = columns.map((layer, column) =>
    Array.from({ length: layer.heads }, (_, head) => ({ layer, head, value: values[column]?.[head] ?? -1 })),
  );
  const descending = (/** @type {typeof heads[0]} */ some) => [...some].sort((a, b) => b.value - a.value);
  const ranked = descending(heads.flat()).filter(({ value }) => value >= 0);
  const isSorted = wantsOrder && ranked.length > 0;
  return {
    key,
    measure,
    values,
    isSorted,
    isShown: (wantsOrder || frame.between !== null) && ranked.length > 0,
    /** Each column's heads, from the top down. */
    lines: heads.map((own) => (isSorted ? descending(own) : own).map(({ head }) => head)),
    ranked,
  };
}
