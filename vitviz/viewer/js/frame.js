// What one frame shows, worked out once for the parts that draw it.

import { isPatch } from "./tokens.js";
import { Layer } from "./weights.js";

/** @import {Place, Selection} from "./types.js" */
/** @import {HeadMap, Weights} from "./weights.js" */
/** @typedef {ReturnType<typeof frameOf>} Frame */

/**
 * @param {Weights} weights @param {Selection} selection @param {Place | null} pointed
 * @param {boolean} onlyReads  The pointer then reads weights and leaves the query alone.
 */
export function frameOf(weights, selection, pointed, onlyReads) {
  const { head, direction, display } = selection;
  const layer = weights.selected(selection);
  const canFollow = layer instanceof Layer && layer.hasMatrix(head) && !layer.lacks(pointed, direction);
  const follows = pointed && canFollow && !onlyReads && !isPatch(selection.query);
  const asked = follows ? { ...selection, query: pointed } : selection;
  // Where only one head's matrix is here, the thumbnails stay with the pinned query.
  const maps = weights.columns.map((one) => one.maps(weights.header.complete ? asked : selection));
  const map = layer.maps(asked)[head ?? layer.heads];

  const topOf = (/** @type {HeadMap | null} */ one) => (one ? (display.clip ? one.maxWithoutSinks : one.max) : 0);
  const highest = (/** @type {(HeadMap | null)[][]} */ some) => Math.max(...some.flat().map(topOf));
  const depth = weights.layers.length;
  const shared = { own: highest(maps.slice(0, depth)), cross: highest(maps.slice(depth)) };
  /** @param {HeadMap | null} one @param {boolean} isCross */
  const scaleOf = (one, isCross) => ({
    top: display.scale === "shared" ? shared[isCross ? "cross" : "own"] : topOf(one),
    log: display.log,
    decades: weights.header.constants.decades,
  });
  const scale = scaleOf(map, selection.cross);
  const colours = weights.header.colours[display.cmap ?? "inferno"];
  return { weights, selection, pointed, layer, query: asked.query, map, scale, maps, scaleOf, colours };
}
