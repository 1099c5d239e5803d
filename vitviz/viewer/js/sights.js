// What is in sight: a whole photo, or one slice of a clip or a volume. Maps keep the model's axes until they get here.

import { Tokens, middleOf } from "./tokens.js";
import { Layer } from "./weights.js";

/** @import {HeadMap} from "./maps.js" */
/** @import {Box, Place, Query, Scene, SentCut, Side, Span} from "./types.js" */
/** @import {AnyLayer} from "./weights.js" */
/** @typedef {WholePhoto | Slice} Sight */
/** @typedef {Pick<HeadMap, "values" | "on" | "sinks">} ShownMap */

/** It has a slice's methods, and they change nothing. */
export class WholePhoto {
  name = "";
  slice = null;

  /** @param {Side} side */
  constructor({ scene, photo }) {
    this.scene = scene;
    this.photo = /** @type {Span} */ (photo);
  }

  queryAt = (/** @type {Place | null} */ place) => place;
  flat = (/** @type {Tokens} */ tokens) => tokens;
  values = (/** @type {ArrayLike<number>} */ values) => values;
  map = (/** @type {ShownMap} */ map) => map;
  thumbnail = this.map;
  throughout = this.map;
  isAlong = () => false;
  marked = (/** @type {Query} */ query, /** @type {Tokens} */ among) => ({
    cell: among.cellOf(query),
    isElsewhere: false,
  });
}

/** One way through a clip or a volume. Lengths on it are those of its extent. */
export class Cut {
  /** @param {SentCut} sent @param {Tokens} finest */
  constructor(sent, finest) {
    this.sent = sent;
    this.finest = finest;
    const [height, width] = sent.extent;
    /** @type {Scene} */
    this.scene = { size: [width, height], seen: [0, 0, width, height], filled: [] };
    /** @type {Map<Tokens, {flat: Tokens, planes: Int32Array[]}>} */
    this.grids = new Map();
  }

  /** @param {number | null} slice  Of the input; null is the query's, or the middle one. @param {Query} query */
  at(slice, query) {
    const { through, photos } = this.sent;
    const usual = Array.isArray(query) ? middleOf(this.finest.sent, through, query[through]) : photos.length / 2;
    return new Slice(this, Math.max(0, Math.min(photos.length - 1, slice ?? Math.floor(usual))));
  }

  /**
   * A grid as this cut shows it; and for each plane of cells along the way, its patches row by row.
   * @param {Tokens} tokens
   */
  of(tokens) {
    const found = this.grids.get(tokens) ?? { flat: this.#flat(tokens), planes: this.#planes(tokens) };
    this.grids.set(tokens, found);
    return found;
  }

  /**
   * Counts cells from the other end along an axis that is shown backwards, there or back.
   * @param {number[]} cell @param {Tokens} tokens
   */
  flipped(cell, { sent: { shape } }) {
    const { axes, flips } = this.sent;
    return cell.map((at, side) => (flips[side] ? shape[axes[side]] - 1 - at : at));
  }

  /** @param {Tokens} tokens */
  #flat({ sent, scene }) {
    const { axes, flips } = this.sent;
    const deep = [0, sent.shape[0]].map((cells) => (sent.origin[0] + cells * sent.pitch[0]) / scene.filled[0]);
    const spans = [deep, [sent.box[1], sent.box[3]], [sent.box[0], sent.box[2]]];
    const [[top, bottom], [left, right]] = axes.map((axis, side) =>
      flips[side] ? [1 - spans[axis][1], 1 - spans[axis][0]] : spans[axis],
    );
    const { size } = this.scene;
    const shape = axes.map((axis) => sent.shape[axis]);
    /** @type {Box} */
    const box = [left, top, right, bottom];
    const seen = /** @type {Box} */ (box.map((share, at) => share * size[at % 2]));
    return new Tokens({ ...sent, shape, box, pitch: [1, 1], origin: [0, 0] }, { size, seen, filled: shape });
  }

  /** @param {Tokens} tokens */
  #planes(tokens) {
    const { through, axes } = this.sent;
    const { shape } = tokens.sent;
    const strides = [shape[1] * shape[2], shape[2], 1];
    const [rows, cols] = axes.map((axis) => shape[axis]);
    const first = Int32Array.from({ length: rows * cols }, (_, at) => {
      const [down, across] = this.flipped([Math.floor(at / cols), at % cols], tokens);
      return down * strides[axes[0]] + across * strides[axes[1]];
    });
    return Array.from({ length: shape[through] }, (_, depth) => first.map((patch) => patch + depth * strides[through]));
  }

  /** One plane of a map's cells. @param {ShownMap} map @param {number} depth @returns {ShownMap} */
  section({ values, on, sinks }, depth) {
    const { flat, planes } = this.of(on);
    const here = sinks.map((patch) => planes[depth].indexOf(patch)).filter((patch) => patch >= 0);
    return { values: picked(values, planes[depth]), on: flat, sinks: here };
  }

  /** A map's sum in each plane. @param {ShownMap} map */
  sums({ values, on }) {
    return Float32Array.from(this.of(on).planes, (plane) => plane.reduce((sum, patch) => sum + values[patch], 0));
  }
}

export class Slice {
  /** @param {Cut} cut @param {number} slice */
  constructor(cut, slice) {
    this.cut = cut;
    this.slice = slice;
    this.name = `${cut.sent.name} ${slice}`;
    this.scene = cut.scene;
    this.photo = cut.sent.photos[slice];
  }

  /** Which plane of a grid's cells this slice lies in. @param {Tokens} tokens */
  depthIn(tokens) {
    return tokens.along(this.cut.sent.through, this.slice + 0.5);
  }

  /** @param {Place | null} place @returns {Query} */
  queryAt(place) {
    const { finest, sent } = this.cut;
    const shown = this.flat(finest).cellOf(place);
    if (!shown) return null;
    const cell = this.cut.flipped(shown, finest);
    return [0, 1, 2].map((axis) => (axis === sent.through ? this.depthIn(finest) : cell[sent.axes.indexOf(axis)]));
  }

  /** @param {Tokens} tokens */
  flat(tokens) {
    return this.cut.of(tokens).flat;
  }

  /** @param {ArrayLike<number>} values @param {Tokens} on */
  values(values, on) {
    return picked(values, this.cut.of(on).planes[this.depthIn(on)]);
  }

  /** @param {ShownMap} map */
  map(map) {
    return this.cut.section(map, this.depthIn(map.on));
  }

  /**
   * Whether a layer's windows run along the slider, so that a slice has just one cell of each.
   * @param {AnyLayer} layer
   */
  isAlong(layer) {
    return layer instanceof Layer && layer.isAcrossSlices && this.cut.sent.through === 0;
  }

  /** @param {ShownMap} map @param {AnyLayer} layer @returns {ShownMap} */
  thumbnail(map, layer) {
    if (!this.isAlong(layer)) return this.map(map);
    const values = this.cut.sums(map);
    const { sent, scene } = this.flat(map.on);
    return { values, on: new Tokens({ ...sent, shape: [1, values.length] }, scene), sinks: [] };
  }

  /** A map's sum through all slices. @param {ShownMap} map @returns {ShownMap} */
  throughout({ values, on }) {
    const { flat, planes } = this.cut.of(on);
    const sums = new Float32Array(flat.patches);
    for (const plane of planes) for (let at = 0; at < sums.length; at++) sums[at] += values[plane[at]];
    return { values: sums, on: flat, sinks: [] };
  }

  /** A query's place on this slice, though it may lie in another. @param {Query} query @param {Tokens} among */
  marked(query, among) {
    const { through, axes } = this.cut.sent;
    const cell = among.cellOf(query);
    const shown = cell && this.cut.flipped([cell[axes[0]], cell[axes[1]]], among);
    return { cell: shown, isElsewhere: cell?.[through] !== this.depthIn(among) };
  }
}

/** @param {ArrayLike<number>} values @param {Int32Array} patches */
function picked(values, patches) {
  const result = new Float32Array(patches.length);
  for (let at = 0; at < result.length; at++) result[at] = values[patches[at]];
  return result;
}
