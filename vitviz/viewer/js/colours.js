// From weights to coloured pixels, as render/overlays.py does it for print.

/** @typedef {{top: number, log: boolean, decades: number}} Scale */

export const QUERY_COLOUR = "#00e5ff";

/** Where each value lies along the colour bar. @param {Float32Array} values @param {Scale} scale */
export function fractions(values, { top, log, decades }) {
  const result = new Float32Array(values.length);
  for (let at = 0; at < values.length; at++) {
    const share = values[at] / (top || 1);
    result[at] = Math.min(1, Math.max(0, log ? 1 + Math.log10(share) / decades : share));
  }
  return result;
}

/** Bilinear, between patch centres. @param {Float32Array} values @param {number} cols @param {number} factor */
export function upsampled(values, cols, factor) {
  const rows = values.length / cols;
  const result = new Float32Array(values.length * factor ** 2);
  const place = (/** @type {number} */ pixel, /** @type {number} */ cells) =>
    Math.min(cells - 1, Math.max(0, (pixel + 0.5) / factor - 0.5));
  for (let y = 0, at = 0; y < rows * factor; y++) {
    const row = place(y, rows);
    const above = Math.floor(row) * cols;
    const below = Math.ceil(row) * cols;
    const down = row % 1;
    for (let x = 0; x < cols * factor; x++) {
      const col = place(x, cols);
      const left = Math.floor(col);
      const right = Math.ceil(col);
      const across = col - left;
      result[at++] =
        (1 - down) * ((1 - across) * values[above + left] + across * values[above + right]) +
        down * ((1 - across) * values[below + left] + across * values[below + right]);
    }
  }
  return result;
}

/**
 * Rows of `cols` pixels, at the image's left edge from row `top` on.
 * @param {ImageData} image @param {Float32Array} shares @param {number[]} colours
 */
export function paint(image, shares, colours, cols = image.width, top = 0) {
  const { data, width } = image;
  for (let at = 0, row = top; at < shares.length; row++) {
    for (let col = 0, byte = 4 * row * width; col < cols; col++, byte += 4) {
      const colour = 3 * Math.round(255 * shares[at++]);
      data[byte] = colours[colour];
      data[byte + 1] = colours[colour + 1];
      data[byte + 2] = colours[colour + 2];
      data[byte + 3] = 255;
    }
  }
}
