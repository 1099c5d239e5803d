// What each pane shows in one frame, worked out once for the parts that draw it.

import { scaleFor } from "./colours.js";
import { differenceOf } from "./maps.js";
import { isPatch } from "./tokens.js";
import { CrossLayer, Layer } from "./weights.js";
import { same } from "./words.js";

/** @import {Scale} from "./colours.js" */
/** @import {HeadMap} from "./maps.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Box, Place, Query, Selection} from "./types.js" */
/** @import {Sight} from "./sights.js" */
/** @import {AnyLayer, Weights} from "./weights.js" */
/**
 * @typedef {{place: Place | null, onlyReads: boolean, brushed: Box | null}} Pointer
 *   While it only reads weights, it leaves the query alone. `brushed` is a region that is still being drawn.
 * @typedef {object} Found
 * @property {Weights} weights
 * @property {Selection} selection
 * @property {Sight} sight
 * @property {AnyLayer} layer
 * @property {Query} query  The pointer's, or else the selection's.
 * @property {HeadMap | null} map
 * @property {(HeadMap | null)[][]} maps  [column][head]. Empty for a difference, unless the heads correspond.
 * @property {[Found, Found] | null} between  Where this is the first less the second.
 * @typedef {(map: HeadMap | null, layer: AnyLayer) => Scale} ScaleOf
 * @typedef {Found & {pointer: Pointer, scale: Scale, scaleOf: ScaleOf, hasTwin: boolean}} Frame
 *   A map's twin is the other model's, where their difference is shown. They share a scale.
 */

/** @type {Pointer} */
export const NO_POINTER = { place: null, onlyReads: false, brushed: null };

/** The centre stands in for the readout at first, and is no pin. @param {Parcel} parcel @param {Selection} selection */
export const isPinned = ({ header }, { query, wants_readout }) =>
  isPatch(query) && (wants_readout || !same(query, header.sides[0].centre));

/**
 * One for each model, and one for their difference if any of their grids agree.
 * @param {Parcel} parcel @param {Selection[]} selections @param {Pointer} pointer @returns {Frame[]}
 */
export function framesOf(parcel, selections, pointer) {
  const isFree = !pointer.onlyReads && !pointer.brushed && !isPinned(parcel, selections[0]);
  const pointed = parcel.models[0].sight(selections[0]).queryAt(pointer.place);
  const place = isFree && isOnAGrid(parcel, selections, pointed) ? pointed : null;
  const models = parcel.models.map((weights, at) => foundIn(weights, selections[at], place));
  if (!parcel.header.pair?.agreeing.length) return withScales(models, pointer);
  const difference = foundBetween(models[0], models[1]);
  return [...withScales(models, pointer, difference), ...withScales([difference], pointer)];
}

/** Of any model's selected layer. @param {Parcel} parcel @param {Selection[]} selections @param {Query} place */
export const isOnAGrid = ({ models }, selections, place) =>
  models.some((weights, at) => {
    const layer = weights.selected(selections[at]);
    return layer instanceof Layer && layer.ends(selections[at].direction)[0].cellOf(place);
  });

/** Whether a map of one can be taken from a map of the other. @param {Found} first @param {Found} second */
export function gridsAgree(first, second) {
  const [ours, theirs] = [first, second].map(({ layer, selection }) =>
    layer instanceof Layer ? layer.ends(selection.direction)[1] : layer.keys,
  );
  return first.weights.parcel.agree(ours, theirs);
}

/** @param {Weights} weights @param {Selection} selection @param {Query} place @returns {Found} */
function foundIn(weights, selection, place) {
  const layer = weights.selected(selection);
  const follows = place && layer instanceof Layer && layer.hasMatrix(selection.head, selection.weighted);
  const asked = follows ? { ...selection, query: place } : selection;
  // Where only one head's matrix is here, the thumbnails stay with the selection's query.
  const maps = weights.columns.map((one) => one.maps(weights.side.complete ? asked : selection));
  const map = layer.maps(asked)[selection.head ?? layer.heads];
  return { weights, selection, sight: weights.sight(selection), layer, query: asked.query, map, maps, between: null };
}

/** @param {Found} first @param {Found} second @returns {Found} */
function foundBetween(first, second) {
  const { weights } = first;
  const isAlike = first.selection.cross === second.selection.cross && same(first.query, second.query);
  const map = isAlike && gridsAgree(first, second) ? differenceOf(first.map, second.map) : null;
  const hasEveryHead = weights.parcel.header.pair?.changes && weights.side.complete === second.weights.side.complete;
  const less = (/** @type {HeadMap | null} */ ours, /** @type {number} */ column, /** @type {number} */ head) =>
    column < weights.layers.length ? differenceOf(ours, second.maps[column][head]) : null;
  const maps = hasEveryHead ? first.maps.map((own, column) => own.map((ours, head) => less(ours, column, head))) : [];
  return { ...first, map, maps, between: [first, second] };
}

/**
 * A shared scale spans all of these. A decoder's heads share their own.
 * @param {Found[]} some @param {Pointer} pointer @param {Found} [difference]  Of these two.
 */
function withScales(some, pointer, difference) {
  const { display } = some[0].selection;
  const topOf = (/** @type {HeadMap | null} */ map) => (map ? (display.clip ? map.maxWithoutSinks : map.max) : 0);
  const highest = { own: 0, cross: 0 };
  const kindOf = (/** @type {AnyLayer} */ layer) => (layer instanceof CrossLayer ? "cross" : "own");
  for (const { weights, maps, map, layer } of display.scale === "shared" ? some : []) {
    const columns = maps.length
      ? weights.columns.map((one, at) => ({ one, own: maps[at] }))
      : [{ one: layer, own: [map] }];
    for (const { one, own } of columns) highest[kindOf(one)] = Math.max(highest[kindOf(one)], ...own.map(topOf));
  }
  return some.map((found, at) => {
    const other = some[1 - at];
    const scaleOver = (/** @type {(HeadMap | null)[]} */ maps, /** @type {AnyLayer} */ layer) => {
      const top = display.scale === "shared" ? highest[kindOf(layer)] : Math.max(...maps.map(topOf));
      return scaleFor(top, display, found.between !== null, found.weights.parcel.constants.decades);
    };
    /** @type {ScaleOf} */
    const scaleOf = (map, layer) => {
      const column = found.weights.columns.indexOf(layer);
      const head = found.maps[column].indexOf(map);
      return scaleOver(difference?.maps[column]?.[head] ? [map, other.maps[column][head]] : [map], layer);
    };
    const hasTwin = Boolean(difference?.map);
    const scale = scaleOver(hasTwin ? [found.map, other.map] : [found.map], found.layer);
    return { ...found, pointer, scaleOf, scale, hasTwin };
  });
}
