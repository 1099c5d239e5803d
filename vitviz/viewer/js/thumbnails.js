// Every head's map, small: a column for each layer, grouped by stage, with the mean on top.

import { holding, surface } from "./canvas.js";
import { QUERY_COLOUR, fractions, opaque } from "./colours.js";
import { lanesOf } from "./lanes.js";
import { sinksBeyond } from "./stage.js";
import { selecting } from "./weights.js";
import { headName } from "./words.js";
import { cropOf } from "./zoom.js";

/** @import {Scale} from "./colours.js" */
/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Ranking} from "./ranking.js" */
/** @import {ShownMap} from "./sights.js" */
/** @import {Display, Head, Select} from "./types.js" */
/** @import {AnyLayer, Weights} from "./weights.js" */
/** @typedef {{layer: AnyLayer, head: Head, x: number, y: number}} Tile  At its centre. */
/** @typedef {ReturnType<typeof arranged>} Layout */
/** @typedef {(ReturnType<typeof cropOf> | null)[]} Crops  For each layer. */

const LABEL_WIDTH = 38; // in CSS pixels
const LABEL_HEIGHT = 18;
const SINK_GREY = 0xff606060; // at the top of the range, sinks would be all that is seen of a thumbnail

export class Thumbnails {
  /** @param {Part} part @param {Select} select */
  constructor(part, select) {
    this.part = part;
    this.canvas = /** @type {HTMLCanvasElement} */ (part(".thumbs canvas"));
    this.scratch = new OffscreenCanvas(1, 1);
    /** @type {Layout | null} As last drawn. */
    this.layout = null;
    this.canvas.onpointermove = (event) => {
      const tile = this.#tileAt(event);
      this.canvas.title = tile ? headName(tile.layer, tile.head) : "";
    };
    this.canvas.onclick = (event) => {
      const tile = this.#tileAt(event);
      if (tile) select(selecting(tile.layer, tile.head));
    };
  }

  /** @param {Frame} frame @param {Ranking} ranking */
  draw(frame, ranking) {
    const { weights, sight } = frame;
    const layout = (this.layout = arranged(frame, ranking, this.part(".thumbs")));
    const maps = weights.columns.map((layer, column) =>
      frame.maps[column].map((map) => map && sight.thumbnail(map, layer)),
    );
    const crops = weights.columns.map((layer, column) => {
      const mean = maps[column][layer.heads];
      return mean && cropOf(layer, mean);
    });
    const { context } = surface(this.canvas);
    this.#drawMaps(context, layout, crops, maps, frame);
    const { color, fontFamily } = getComputedStyle(this.canvas);
    Object.assign(context, { font: `11px ${fontFamily}`, fillStyle: color, textBaseline: "middle" });
    drawLabels(context, layout, crops, weights, ranking);
    if (ranking.isShown) drawBars(context, layout, ranking);
    drawMarks(context, layout, frame);
  }

  /** @param {MouseEvent} event */
  #tileAt({ offsetX, offsetY }) {
    if (!this.layout) return undefined;
    const { tiles, lane, line } = this.layout;
    return tiles.flat().find(({ x, y }) => Math.abs(offsetX - x) <= lane / 2 && Math.abs(offsetY - y) <= line / 2);
  }

  /**
   * All maps are painted on one strip first, since each hand-over of pixels to a canvas is slow.
   * @param {CanvasRenderingContext2D} context @param {Layout} layout @param {Crops} crops
   * @param {(ShownMap | null)[][]} maps  The part of each that is shown. Its scale is that of the whole.
   * @param {Frame} frame
   */
  #drawMaps(context, { tiles, across, down }, crops, maps, frame) {
    const { weights, selection, scaleOf } = frame;
    const every = tiles.flatMap((own, column) =>
      own.map((tile, at) => ({
        tile,
        map: maps[column][at],
        whole: frame.maps[column][at],
        crop: crops[column],
        start: 0,
      })),
    );
    const width = Math.max(1, ...every.map(({ map }) => map?.on.cols ?? 0));
    const height = every.reduce((sum, { map }) => sum + (map?.on.rows ?? 0), 1);
    const strip = new ImageData(width, height);
    const pixels = new Uint32Array(strip.data.buffer);
    const colours = opaque(weights.parcel.colours(selection.display, frame.scale.signed), frame.scale.signed);
    let filled = 0;
    for (const one of every) {
      if (!one.map) continue;
      const scale = scaleOf(one.whole, one.tile.layer);
      paintSmall(pixels.subarray(filled * width), width, one.map, scale, colours, selection.display);
      one.start = filled;
      filled += one.map.on.rows;
    }
    const source = holding(this.scratch, strip);
    context.fillStyle = "#8883";
    for (const { tile, map, crop, start } of every) {
      const [x, y] = [tile.x - across / 2, tile.y - down / 2];
      if (map && crop) {
        context.imageSmoothingEnabled = across * devicePixelRatio < crop.width;
        context.drawImage(source, crop.left, start + crop.top, crop.width, crop.height, x, y, across, down);
      } else context.fillRect(x, y, across, down);
    }
  }
}

/**
 * A pixel for each cell, in the corner of a strip of that width.
 * @param {Uint32Array} pixels @param {number} width @param {ShownMap} map @param {Scale} scale
 * @param {Uint32Array} colours @param {Display} display
 */
export function paintSmall(pixels, width, map, scale, colours, { clip }) {
  const { rows, cols } = map.on;
  const shares = fractions(map.values, scale);
  for (let row = 0, patch = 0; row < rows; row++) {
    for (let col = 0; col < cols; col++) pixels[row * width + col] = colours[(255 * shares[patch++] + 0.5) | 0];
  }
  for (const patch of clip ? sinksBeyond(map, scale) : []) {
    pixels[Math.floor(patch / cols) * width + (patch % cols)] = SINK_GREY;
  }
}

/** A thumbnail's width over its height. @param {Frame} frame */
const tileShape = ({ weights, sight }) => Math.min(2, Math.max(0.5, sight.flat(weights.layers[0].queries).aspect));

/** The height of all of a model's thumbnails over their width. @param {Frame} frame */
export function tallnessOf(frame) {
  const { lines, width } = lanesOf(frame.weights.columns);
  return (lines + 1) / width / tileShape(frame);
}

/**
 * Where each thumbnail goes, in CSS pixels.
 * @param {Frame} frame @param {Ranking} ranking @param {HTMLElement} room
 */
function arranged(frame, ranking, room) {
  const { columns, layers } = frame.weights;
  const lanes = lanesOf(columns);
  const hasStages = lanes.stages.length > 1 || layers.some((layer) => layer.sent.windows > 1);
  const top = hasStages ? 2 * LABEL_HEIGHT : LABEL_HEIGHT;
  const shape = tileShape(frame);
  const lane = (room.clientWidth - LABEL_WIDTH) / lanes.width;
  const gap = lane > 28 ? 3 : 1;
  const lines = lanes.lines + 1;
  room.style.maxHeight = `${top + lines * ((lane - gap) / shape + gap)}px`; // few heads leave more room for the plot
  const line = (room.clientHeight - top) / lines;
  const xOf = (/** @type {number} */ lanes) => LABEL_WIDTH + lanes * lane;
  const yOf = (/** @type {number} */ lines) => top + lines * line;
  /** @type {Tile[][]} For each layer: its heads, and then their mean. */
  const tiles = columns.map((layer, column) => {
    const first = lanes.layers[column].start + 0.5;
    const heads = Array.from({ length: layer.heads }, (_, head) => {
      const place = ranking.lines[column].indexOf(head);
      return { layer, head, x: xOf(first + Math.floor(place / lanes.lines)), y: yOf(1.5 + (place % lanes.lines)) };
    });
    return [...heads, { layer, head: null, x: xOf(first), y: yOf(0.5) }];
  });
  const down = line - gap;
  // Those of a very wide picture take what room is left in their lane.
  const across = Math.max(down * shape, Math.min(lane - gap, down * frame.sight.flat(layers[0].queries).aspect));
  return { lanes, hasStages, tiles, lane, line, xOf, yOf, across, down };
}

/**
 * @param {CanvasRenderingContext2D} context @param {Layout} layout @param {Crops} crops @param {Weights} weights
 * @param {Ranking} ranking
 */
function drawLabels(context, { lanes, hasStages, tiles, lane, line, xOf, yOf }, crops, { columns }, { isSorted }) {
  const numbers = yOf(0) - 10;
  context.textAlign = "center";
  for (const { name, start, end } of hasStages ? lanes.stages : []) {
    const [left, width] = [xOf(start) + 1, (end - start) * lane - 2];
    context.fillText(name, left + width / 2, 7, width + 8);
    context.fillRect(left, 15, width, 0.5);
  }
  columns.forEach((layer, column) => {
    const own = tiles[column];
    const number = crops[column]?.isZoomed ? `${layer.number}*` : `${layer.number}`;
    if (lane >= 15 || layer.number % 2 === 0) context.fillText(number, own[layer.heads].x, numbers);
    // A further lane of the same layer says how its heads go on from those at the left.
    for (let head = lanes.lines; head < layer.heads && !isSorted; head += lanes.lines) {
      context.fillText(`+${head}`, own[head].x, yOf(1) - 7, lane);
    }
  });
  context.textAlign = "right";
  context.fillText("layer", LABEL_WIDTH - 6, numbers);
  for (let at = 0; at <= lanes.lines; at += line < 12 ? 2 : 1) {
    const text = isSorted ? (["mean", "most"][at] ?? "") : (["mean", "head 0"][at] ?? `${at - 1}`);
    context.fillText(text, LABEL_WIDTH - 4, yOf(at + 0.5), LABEL_WIDTH - 4);
  }
}

/**
 * Each head's measure as a bar, on one scale for all layers, and its number where its place no longer tells it.
 * @param {CanvasRenderingContext2D} context @param {Layout} layout @param {Ranking} ranking
 */
function drawBars(context, { tiles, across, down }, { values, ranked, isSorted }) {
  const thickness = Math.max(2, down / 9);
  const widthOf = (/** @type {number} */ head) => 1 + 6 * `${head}`.length;
  const hasRoom = down >= 18 && across >= 2.5 * widthOf(Math.max(...ranked.map(({ head }) => head)));
  Object.assign(context, { textAlign: "right", font: context.font.replace("11px", "9px") });
  tiles.forEach((own, column) =>
    own.forEach(({ head, x, y }, at) => {
      const share = (values[column]?.[at] ?? 0) / (ranked[0].value || 1);
      context.fillStyle = "#5fe08a";
      context.fillRect(x - across / 2, y + down / 2 - thickness, share * across, thickness);
      if (!isSorted || head === null || !hasRoom) return;
      const [right, top, width] = [x + across / 2, y - down / 2, widthOf(head)];
      Object.assign(context, { fillStyle: "#000a" }).fillRect(right - width, top, width, 10);
      Object.assign(context, { fillStyle: "#fff" }).fillText(`${head}`, right, top + 6);
    }),
  );
}

/**
 * Which heads are starred, switched off and selected.
 * @param {CanvasRenderingContext2D} context @param {Layout} layout @param {Frame} frame
 */
function drawMarks(context, { tiles, across, down }, { weights, selection, layer: selected, between }) {
  const corner = (/** @type {AnyLayer} */ layer, /** @type {Head} */ head) => {
    const { x, y } = tiles[weights.columns.indexOf(layer)][head ?? layer.heads];
    return [x - across / 2, y - down / 2];
  };
  const mark = (/** @type {string} */ sign, /** @type {AnyLayer} */ layer, /** @type {Head} */ head) => {
    const [x, y] = corner(layer, head);
    context.fillText(sign, x + 2, y + 8);
  };
  Object.assign(context, { fillStyle: QUERY_COLOUR, textAlign: "left", shadowColor: "#000", shadowBlur: 3 });
  for (const [layer, head] of between ? [] : selection.starred) mark("★", weights.layers[layer], head);
  for (const layer of between ? [] : weights.layers) for (const head of layer.sent.off) mark("✕", layer, head);
  const [x, y] = corner(selected, selection.head);
  Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2.5, shadowBlur: 0 }).strokeRect(x, y, across, down);
}
