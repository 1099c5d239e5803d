// The photo, with the selected head's map and its marks over it.

import { holding, surface } from "./canvas.js";
import { QUERY_COLOUR, fractions, paint, upsampled } from "./colours.js";
import { Layer } from "./weights.js";
import { crossChoice, short } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Tokens} from "./tokens.js" */
/** @import {Box, Place, Scene} from "./types.js" */
/** @import {HeadMap, Weights} from "./weights.js" */
/** @typedef {ReturnType<typeof surface>} Surface */

export class Stage {
  /** @param {Part} part */
  constructor(part) {
    this.part = part;
    this.scratch = new OffscreenCanvas(1, 1);
  }

  /** @param {Weights} weights */
  start({ header, photo }) {
    this.end();
    Object.assign(this.part("img"), { src: URL.createObjectURL(photo), alt: header.name });
    this.part(".frame").style.setProperty("--shape", `${header.scene.size[0] / header.scene.size[1]}`);
  }

  end() {
    URL.revokeObjectURL(this.part("img").src);
  }

  /**
   * Rounded, since it may end up in a link and a caption.
   * @param {PointerEvent} event @param {Scene} scene @returns {Place}
   */
  placeOf(event, { size }) {
    const { left, top, width, height } = this.part(".stage").getBoundingClientRect();
    const x = (size[0] * (event.clientX - left)) / width;
    const y = (size[1] * (event.clientY - top)) / height;
    return { x: +x.toPrecision(4), y: +y.toPrecision(4) };
  }

  /** @param {Frame} frame */
  draw(frame) {
    const { weights, selection, layer, query, map } = frame;
    const { scene, constants } = weights.header;
    const canvas = surface(this.part(".map"));
    const { context } = canvas;
    context.save();
    const [, , seenRight, seenBottom] = onCanvas(canvas, scene, scene.seen);
    context.rect(0, 0, seenRight, seenBottom);
    context.clip();
    if (map) this.#drawMap(canvas, map, frame);
    if (map && selection.display.outline) outline(canvas, map.on, massMask(map.values, constants.mass));
    if (layer instanceof Layer) {
      const inSight = selection.direction === "from" && layer.windowOf(query);
      if (inSight) outline(canvas, layer.keys, inSight);
      const [among] = layer.ends(selection.direction);
      const cell = among.cellOf(query);
      const { left, top, across, down } = cellsOn(canvas, among);
      Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2 });
      if (cell) context.strokeRect(left + cell[1] * across, top + cell[0] * down, across, down);
    }
    context.restore();
    const box = selection.cross && crossChoice(selection, weights.header)?.box;
    if (box) {
      const [left, top, right, bottom] = onCanvas(canvas, scene, box);
      Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 1.5 });
      context.strokeRect(left, top, right - left, bottom - top);
    }
    this.#showTip(frame);
  }

  /** @param {Surface} canvas @param {HeadMap} map @param {Frame} frame */
  #drawMap(canvas, { values, on }, { weights, selection: { display }, scale, colours }) {
    const { rows, cols } = on;
    const { left, top, across, down } = cellsOn(canvas, on);
    const { smoothSide } = weights.header.constants;
    const factor = display.smooth ? Math.max(4, Math.floor(smoothSide / Math.max(rows, cols))) : 1;
    const image = new ImageData(cols * factor, rows * factor);
    paint(image, upsampled(fractions(values, scale), cols, factor), colours);
    Object.assign(canvas.context, { globalAlpha: display.opacity, imageSmoothingEnabled: display.smooth });
    canvas.context.drawImage(holding(this.scratch, image), left, top, across * cols, down * rows);
    canvas.context.globalAlpha = 1;
  }

  /** @param {Frame} frame */
  #showTip({ weights, pointed, map }) {
    const tip = this.part(".tip");
    const cell = map?.on.cellOf(pointed);
    tip.hidden = !cell;
    if (!map || !pointed || !cell) return;
    const [width, height] = weights.header.scene.size;
    const [x, y] = [pointed.x / width, pointed.y / height];
    const translate = `${x > 0.6 ? "calc(-100% - 14px)" : "14px"} ${y > 0.85 ? "-34px" : "16px"}`;
    Object.assign(tip.style, { left: `${100 * x}%`, top: `${100 * y}%`, translate });
    tip.textContent = `(${cell.join(", ")}) ${short(map.values[map.on.indexOf(cell)], 3)}`;
  }
}

/** From the picture's pixels. @param {Surface} canvas @param {Scene} scene @param {Box} box @returns {Box} */
function onCanvas({ width, height }, { size }, [left, top, right, bottom]) {
  const [across, down] = [width / size[0], height / size[1]];
  return [left * across, top * down, right * across, bottom * down];
}

/** A grid's corner on the canvas, and the size of a cell. @param {Surface} canvas @param {Tokens} tokens */
function cellsOn({ width, height }, { rows, cols, sent }) {
  const [left, top, right, bottom] = sent.box;
  return {
    left: width * left,
    top: height * top,
    across: (width * (right - left)) / cols,
    down: (height * (bottom - top)) / rows,
  };
}

/** The edges between a mask and the rest. @param {Surface} canvas @param {Tokens} tokens @param {Uint8Array} mask */
function outline(canvas, tokens, mask) {
  const { rows, cols } = tokens;
  const { left, top, across, down } = cellsOn(canvas, tokens);
  const held = (/** @type {number} */ row, /** @type {number} */ col) =>
    (col >= 0 && col < cols && mask[row * cols + col]) || 0;
  const edges = new Path2D();
  for (let row = 0; row <= rows; row++) {
    for (let col = 0; col <= cols; col++) {
      const [x, y] = [left + col * across, top + row * down];
      if (held(row, col) !== held(row - 1, col)) edges.rect(x, y, across, 0.01);
      if (held(row, col) !== held(row, col - 1)) edges.rect(x, y, 0.01, down);
    }
  }
  Object.assign(canvas.context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke(edges);
}

/** The fewest patches that hold `mass` of the total. @param {Float32Array} values @param {number} mass */
function massMask(values, mass) {
  const mask = new Uint8Array(values.length);
  let left = mass * values.reduce((sum, value) => sum + value, 0);
  for (const patch of [...values.keys()].sort((a, b) => values[b] - values[a])) {
    if (left <= 0) break;
    mask[patch] = 1;
    left -= values[patch];
  }
  return mask;
}
