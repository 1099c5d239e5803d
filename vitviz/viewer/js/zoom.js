// A window of 7 cells among 56 would be a speck in a thumbnail, so such a thumbnail shows that window alone.

import { Layer } from "./weights.js";

/** @import {ShownMap} from "./sights.js" */
/** @import {AnyLayer} from "./weights.js" */

const SMALL_WINDOW = 1 / 3; // of its grid's shorter side

/**
 * The share of its grid's side that a layer's thumbnails show when zoomed; 1 if they never are.
 * @param {AnyLayer} layer
 */
export function zoomOf(layer) {
  if (!(layer instanceof Layer) || layer.sent.windows === 1 || layer.side.stack) return 1;
  const share = Math.ceil(Math.sqrt(layer.keysEach)) / Math.min(layer.keys.rows, layer.keys.cols);
  return share < SMALL_WINDOW ? share : 1;
}

/**
 * The cells that a layer's thumbnails show.
 * @param {AnyLayer} layer @param {ShownMap} mean  Of its heads: it is 0 only outside the window.
 */
export function cropOf(layer, { values, on: { rows, cols, shown } }) {
  const whole = { left: 0, top: 0, width: cols * shown.across, height: rows * shown.down, isZoomed: false };
  const zoom = zoomOf(layer);
  if (zoom === 1) return whole;
  let [left, top, right, bottom] = [cols, rows, 0, 0];
  for (let patch = 0; patch < values.length; patch++) {
    if (!values[patch]) continue;
    const [row, col] = [Math.floor(patch / cols), patch % cols];
    [left, right] = [Math.min(left, col), Math.max(right, col + 1)];
    [top, bottom] = [Math.min(top, row), Math.max(bottom, row + 1)];
  }
  const [width, height] = [Math.round(zoom * cols), Math.round(zoom * rows)];
  if (right - left > width || bottom - top > height) return whole;
  return {
    left: centred(left, right, width, cols),
    top: centred(top, bottom, height, rows),
    width,
    height,
    isZoomed: true,
  };
}

/**
 * Where `length` cells start, to lie around a run and within a grid.
 * @param {number} start @param {number} end @param {number} length @param {number} cells
 */
const centred = (start, end, length, cells) =>
  Math.max(0, Math.min(cells - length, Math.floor((start + end - length) / 2)));
