// The photo, with the selected head's map and its marks over it.

import { holding, surface } from "./canvas.js";
import { QUERY_COLOUR, fractions, painted, upsampled, withoutSinks } from "./colours.js";
import { massMask } from "./maps.js";
import { Layer } from "./weights.js";
import { crossChoice, short } from "./words.js";

/** @import {Scale} from "./colours.js" */
/** @import {Frame} from "./frame.js" */
/** @import {HeadMap} from "./maps.js" */
/** @import {Part} from "./markup.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {ShownMap} from "./sights.js" */
/** @import {Tokens} from "./tokens.js" */
/** @import {Box, Display, Scene} from "./types.js" */
/** @typedef {ReturnType<typeof surface>} Surface */

const SMOOTH_SIDE = 128; // pixels, from which the canvas enlarges a map by itself
const MOST_ENLARGED = 4; // the photo has only so many pixels, and the canvas spans all of it

/**
 * The sinks that lie beyond a map's colour range.
 * @param {Pick<HeadMap, "values" | "sinks">} map @param {{top: number}} scale
 */
export const sinksBeyond = ({ values, sinks }, { top }) => sinks.filter((patch) => Math.abs(values[patch]) > top);

/**
 * All of the picture; but two models on a photo have little room, and get just the part that either saw.
 * @param {Frame} frame @returns {Box}
 */
function shownPart({ weights, sight }) {
  const { sides } = weights.parcel.header;
  const { size } = sight.scene;
  if (sides.length === 1 || weights.side.stack) return [0, 0, ...size];
  const [[left, right], [top, bottom]] = size.map((whole, axis) => {
    const start = Math.max(0, Math.min(...sides.map(({ scene }) => scene.seen[axis])));
    const end = Math.min(whole, Math.max(...sides.map(({ scene }) => scene.seen[axis + 2])));
    const length = Math.min(whole, Math.max(end - start, Math.max(...size) / MOST_ENLARGED));
    const from = Math.min(whole - length, Math.max(0, (start + end - length) / 2));
    return [from, from + length];
  });
  return [left, top, right, bottom];
}

export class Stage {
  /** @param {Part} part @param {Parcel} parcel */
  constructor(part, parcel) {
    this.part = part;
    this.scratch = new OffscreenCanvas(1, 1);
    /** @type {Map<string, string>} The address of each photo shown so far, by its cut and slice. */
    this.addresses = new Map();
    part("img").alt = parcel.header.picture;
  }

  /** @param {Frame} frame */
  show(frame) {
    const { part, addresses } = this;
    const { photo, name, scene } = frame.sight;
    if (!addresses.has(name)) {
      const jpeg = new Blob([frame.weights.parcel.array(photo)], { type: "image/jpeg" });
      addresses.set(name, URL.createObjectURL(jpeg));
    }
    if (part("img").src !== addresses.get(name)) part("img").src = addresses.get(name);
    const [left, top, right, bottom] = shownPart(frame);
    const [across, down, [width, height]] = [right - left, bottom - top, scene.size];
    const beyond = [top / down, (width - right) / across, (height - bottom) / down, left / across];
    part(".stage").style.inset = beyond.map((share) => `${-100 * share}%`).join(" ");
    part(".frame").style.setProperty("--shape", across / down);
  }

  end() {
    for (const address of this.addresses.values()) URL.revokeObjectURL(address);
  }

  /** @param {Frame} frame */
  draw(frame) {
    const { weights, selection, sight, layer, query, map, pointer } = frame;
    const { scene } = sight;
    const canvas = surface(this.part(".map"));
    const { context } = canvas;
    context.save();
    clipToSeen(canvas, scene);
    if (map) drawMap(canvas, this.scratch, sight.map(map), weights.parcel, selection.display, frame.scale);
    if (map && selection.display.outline && !frame.between) {
      outline(canvas, sight.flat(map.on), sight.values(massMask(map.values, weights.parcel.constants.mass), map.on));
    }
    if (layer instanceof Layer && (map || !frame.between)) {
      const inSight = selection.direction === "from" && !frame.between && layer.windowOf(query);
      if (inSight) outline(canvas, sight.flat(layer.keys), sight.values(inSight, layer.keys));
      const [among] = layer.ends(selection.direction);
      const { cell, isElsewhere } = sight.marked(query, among);
      const { left, top, across, down } = cellsOn(canvas, sight.flat(among));
      if (isElsewhere) context.setLineDash([3, 3]);
      Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2 });
      if (cell) context.strokeRect(left + cell[1] * across, top + cell[0] * down, across, down);
    }
    context.restore();
    const detected = selection.cross && crossChoice(selection, weights.side)?.box;
    if (detected) strokeBox(canvas, scene, detected, QUERY_COLOUR);
    const region = pointer.brushed ?? (selection.order === "region" && selection.region);
    context.setLineDash([6, 4]);
    if (region) strokeBox(canvas, scene, region, "#fff");
  }

  /** @param {Frame} frame */
  showTip(frame) {
    const { sight, pointer, map } = frame;
    const tip = this.part(".tip");
    const pointed = pointer.brushed ? null : pointer.place;
    const query = sight.queryAt(pointed);
    const cell = map?.on.cellOf(query);
    tip.hidden = !cell;
    if (!map || !pointed || !cell) return;
    const [left, top, right, bottom] = shownPart(frame);
    const [x, y] = [(pointed.x - left) / (right - left), (pointed.y - top) / (bottom - top)];
    const translate = `${x > 0.6 ? "calc(-100% - 14px)" : "14px"} ${y > 0.85 ? "-34px" : "16px"}`;
    Object.assign(tip.style, { left: `${100 * x}%`, top: `${100 * y}%`, translate });
    tip.textContent = `(${cell.join(", ")}) ${short(map.values[map.on.indexOf(query)], 3)}`;
  }
}

/**
 * @param {Surface} canvas @param {OffscreenCanvas} scratch @param {ShownMap} map
 * @param {Parcel} parcel @param {Display} display @param {Scale} scale
 */
export function drawMap(canvas, scratch, map, parcel, display, scale) {
  const { rows, cols } = map.on;
  const { left, top, across, down } = cellsOn(canvas, map.on);
  const colours = parcel.colours(display, scale.signed);
  const shares = fractions(map.values, scale);
  const sinks = display.clip ? sinksBeyond(map, scale) : [];
  const factor = Math.max(3, Math.floor(SMOOTH_SIDE / Math.max(rows, cols))) | 1;
  const image = display.smooth
    ? painted(upsampled(withoutSinks(shares, cols, sinks), cols, factor), cols * factor, colours)
    : painted(shares, cols, colours);
  const { context } = canvas;
  Object.assign(context, { globalAlpha: display.opacity, imageSmoothingEnabled: display.smooth });
  context.drawImage(holding(scratch, image), left, top, across * cols, down * rows);
  const { ring } = parcel.constants;
  for (const patch of sinks) {
    const [x, y] = [left + ((patch % cols) + 0.5) * across, top + (Math.floor(patch / cols) + 0.5) * down];
    const [red, green, blue] = painted(shares.subarray(patch, patch + 1), 1, colours).data;
    const dot = new Path2D();
    dot.ellipse(x, y, ring * across, ring * down, 0, 0, 2 * Math.PI);
    Object.assign(context, { globalAlpha: display.opacity, fillStyle: `rgb(${red} ${green} ${blue})` });
    if (display.smooth) context.fill(dot);
    Object.assign(context, { globalAlpha: 1, strokeStyle: "#fff", lineWidth: 1.5 }).stroke(dot);
  }
  context.globalAlpha = 1;
}

/** @param {Surface} canvas @param {Scene} scene */
export function clipToSeen(canvas, scene) {
  const [, , right, bottom] = onCanvas(canvas, scene, scene.seen);
  canvas.context.rect(0, 0, right, bottom);
  canvas.context.clip();
}

/** From the picture's pixels. @param {Surface} canvas @param {Scene} scene @param {Box} box @returns {Box} */
function onCanvas({ width, height }, { size }, [left, top, right, bottom]) {
  const [across, down] = [width / size[0], height / size[1]];
  return [left * across, top * down, right * across, bottom * down];
}

/** A grid's corner on the canvas, and the size of a cell. @param {Surface} canvas @param {Tokens} tokens */
export function cellsOn({ width, height }, { rows, cols, sent }) {
  const [left, top, right, bottom] = sent.box;
  return {
    left: width * left,
    top: height * top,
    across: (width * (right - left)) / cols,
    down: (height * (bottom - top)) / rows,
  };
}

/**
 * The edges between a mask and the rest.
 * @param {Surface} canvas @param {Tokens} tokens @param {ArrayLike<number>} mask
 */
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

/** @param {Surface} canvas @param {Scene} scene @param {Box} box @param {string} colour */
function strokeBox(canvas, scene, box, colour) {
  const [left, top, right, bottom] = onCanvas(canvas, scene, box);
  Object.assign(canvas.context, { strokeStyle: colour, lineWidth: 1.5 }).strokeRect(
    left,
    top,
    right - left,
    bottom - top,
  );
}
