// From weights to coloured pixels, as render/painting.py does it for print.

/** @import {Display} from "./types.js" */
/** @typedef {{bottom: number, top: number, log: boolean, signed: boolean}} Scale */

export const QUERY_COLOUR = "#00e5ff";

/**
 * @param {number} highest @param {Display} display @param {boolean} isDifference @param {number} decades
 * @returns {Scale}
 */
export function scaleFor(highest, { vmin, vmax, log }, isDifference, decades) {
  const top = vmax ?? Math.max(highest, vmin ?? 0);
  const signed = vmin === null ? isDifference : vmin < 0 && top > 0;
  const usual = signed ? -top : log ? top / 10 ** decades : 0;
  return { bottom: vmin ?? usual, top, log: log && !signed, signed };
}

/** Where each value lies along the colour bar. @param {Float32Array} values @param {Scale} scale */
export function fractions(values, { bottom, top, log, signed }) {
  const result = new Float32Array(values.length);
  const span = (log ? Math.log(top / bottom) : top - bottom) || 1;
  for (let at = 0; at < values.length; at++) {
    const value = values[at];
    let share = (value - bottom) / span;
    if (log) share = value > bottom ? Math.log(value / bottom) / span : 0;
    if (signed) share = 0.5 + Math.min(top, Math.max(bottom, value)) / (2 * Math.max(top, -bottom) || 1);
    result[at] = share < 0 ? 0 : share > 1 ? 1 : share;
  }
  return result;
}

/**
 * Bicubic between patch centres, held within the values around so that it invents none.
 * @param {Float32Array} values @param {number} cols @param {number} factor
 */
export function upsampled(values, cols, factor) {
  const rows = values.length / cols;
  return widenedAndTurned(widenedAndTurned(values, cols, factor), rows, factor);
}

/** [row, col] → [col × factor, row] @param {Float32Array} values @param {number} cols @param {number} factor */
function widenedAndTurned(values, cols, factor) {
  const rows = values.length / cols;
  const result = new Float32Array(values.length * factor);
  for (let pixel = 0, at = 0; pixel < cols * factor; pixel++) {
    const col = Math.min(cols - 1, Math.max(0, (pixel + 0.5) / factor - 0.5));
    const [left, right, share] = [Math.floor(col), Math.ceil(col), col % 1];
    const [before, after] = [Math.max(0, left - 1), Math.min(cols - 1, right + 1)];
    const [leaving, arriving] = [(share * (1 - share) ** 2) / 2, (share ** 2 * (1 - share)) / 2];
    const eased = share ** 2 * (3 - 2 * share);
    for (let start = 0; start < rows * cols; start += cols) {
      const a = values[start + left];
      const b = values[start + right];
      const curved =
        a + eased * (b - a) + leaving * (b - values[start + before]) - arriving * (values[start + after] - a);
      const low = a < b ? a : b;
      const high = a + b - low;
      result[at++] = curved < low ? low : curved > high ? high : curved;
    }
  }
  return result;
}

/** @param {Float32Array} shares @param {number} cols @param {Uint32Array} colours */
export function painted(shares, cols, colours) {
  const image = new ImageData(cols, shares.length / cols);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < shares.length; at++) pixels[at] = colours[(255 * shares[at] + 0.5) | 0];
  return image;
}

/**
 * Smoothed, a sink would glow over its neighbours, so they fill its cell.
 * @param {Float32Array} shares @param {number} cols @param {number[]} sinks
 */
export function withoutSinks(shares, cols, sinks) {
  const filled = shares.slice();
  for (const sink of sinks) {
    const across = [-1, 0, 1].filter((step) => (sink % cols) + step >= 0 && (sink % cols) + step < cols);
    const around = [-cols, 0, cols].flatMap((down) => across.map((step) => sink + down + step));
    const others = around.filter((patch) => patch in shares && !sinks.includes(patch));
    if (others.length) filled[sink] = others.reduce((sum, patch) => sum + shares[patch], 0) / others.length;
  }
  return filled;
}

/**
 * For a map with no photo under it. A signed one fades to black at zero, where its table is clear.
 * @param {Uint32Array} colours @param {boolean} signed
 */
export function opaque(colours, signed) {
  const bytes = new Uint8Array(colours.slice().buffer);
  for (let at = 0; at < bytes.length; at += 4) {
    for (let channel = 0; signed && channel < 3; channel++) bytes[at + channel] *= bytes[at + 3] / 255;
    bytes[at + 3] = 255;
  }
  return new Uint32Array(bytes.buffer);
}
