// The weights of one picture, as Python packed them, and one query's maps out of them.

import { Tokens } from "./tokens.js";
import { same } from "./words.js";

/** @import {Head, Header, Query, Selection, SentCrossLayer, SentLayer, Span} from "./types.js" */
/**
 * @typedef {{values: Float32Array, on: Tokens, max: number, maxWithoutSinks: number}} HeadMap
 * @typedef {Layer | CrossLayer} AnyLayer
 */

export class Weights {
  /** @param {Header} header @param {Uint8Array} body */
  constructor(header, body) {
    this.header = header;
    this.numbers = new Int16Array(body.slice(0, 2 * header.length).buffer);
    this.photo = new Blob([body.slice(2 * header.length)], { type: "image/jpeg" });
    this.valueOfHalf = Float32Array.from({ length: 0x8000 }, (_, bits) => {
      const exponent = bits >> 10;
      const fraction = (bits & 1023) / 1024;
      return (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14) / header.constants.gain;
    });
    this.layers = header.layers.map((sent, number) => new Layer(this, sent, number));
    this.crossLayers = header.crossLayers.map((sent, number) => new CrossLayer(this, sent, number));
    /** @type {AnyLayer[]} From left to right, as the thumbnails have them. */
    this.columns = [...this.layers, ...this.crossLayers];
  }

  /** @param {Selection} selection @returns {AnyLayer} */
  selected({ cross, layer }) {
    return (cross ? this.crossLayers : this.layers)[layer];
  }

  /** @param {Span} span */
  array(span) {
    return this.numbers.subarray(...span);
  }

  /** One row of a table of weights. @param {Span} span @param {number} row @param {number} length */
  row(span, row, length) {
    const values = new Float32Array(length);
    const start = span[0] + row * length;
    for (let at = 0; at < length; at++) values[at] = this.valueOfHalf[this.numbers[start + at]];
    return values;
  }
}

/** Attention among a layer's own tokens. A layer without windows has one, which holds them all. */
export class Layer {
  /** @param {Weights} weights @param {SentLayer} sent @param {number} number */
  constructor(weights, sent, number) {
    this.weights = weights;
    this.sent = sent;
    this.number = number;
    this.heads = sent.heads;
    this.name = `Layer ${number}`;
    this.queries = new Tokens(sent.queries, weights.header.scene);
    this.keys = new Tokens(sent.keys, weights.header.scene);
    this.stage = weights.header.crossLayers.length ? `Encoder, ${this.queries.name}` : this.queries.name;
    this.querySlots = weights.array(sent.querySlots);
    this.keySlots = weights.array(sent.keySlots);
    this.queriesEach = this.querySlots.length / sent.windows;
    this.keysEach = this.keySlots.length / sent.windows;
  }

  /** The tokens among which a query is chosen, and those that its map shows. @param {string} direction */
  ends(direction) {
    return direction === "from" ? [this.queries, this.keys] : [this.keys, this.queries];
  }

  /** @param {Head} head */
  hasMatrix(head) {
    return this.sent.matrices[head ?? this.heads] !== null;
  }

  /** Whether the query is none of this layer's tokens. @param {Query} query @param {string} direction */
  lacks(query, direction) {
    if (query !== null) return this.ends(direction)[0].indexOf(query) < 0;
    return this.#sentRows(query, direction) === null;
  }

  /**
   * For each head, and then their mean; null where the weights are not here.
   * @param {{query: Query, direction: string}} asked @returns {(HeadMap | null)[]}
   */
  maps({ query, direction }) {
    const [among, on] = this.ends(direction);
    const rows = this.#sentRows(query, direction);
    const token = among.indexOf(query);
    const links = rows || token < 0 ? null : direction === "from" ? this.#linksFrom(token) : this.#linksTo(token);
    const sinks = direction === "from" ? this.sent.sinks : [];
    return this.sent.matrices.map((matrix, head) => {
      if (rows) return headMap(this.weights.row(rows, head, on.patches), on, sinks);
      return matrix && links && headMap(this.#gathered(matrix, links, on.patches), on, sinks);
    });
  }

  /** 1 for each patch that the query may look at; null if it may look everywhere. @param {Query} query */
  windowOf(query) {
    const token = this.queries.indexOf(query);
    if (token < 0 || (this.sent.windows === 1 && !this.sent.visible)) return null;
    const visible = this.sent.visible && this.weights.array(this.sent.visible);
    const mask = new Uint8Array(this.keys.patches);
    for (const { patch, at } of this.#linksFrom(token)) if (!visible || visible[at]) mask[patch] = 1;
    return mask;
  }

  /**
   * Undefined if they were not sent, and null if this layer has none.
   * @param {Query} query @param {string} direction
   */
  #sentRows(query, direction) {
    const { rows } = this.weights.header;
    return this.sent.rows[rows.findIndex((row) => row.direction === direction && same(row.query, query))];
  }

  /** The patches that a token looks at, and where in any head's matrix each weight is. @param {number} token */
  #linksFrom(token) {
    const home = this.querySlots.indexOf(token);
    const first = Math.floor(home / this.queriesEach) * this.keysEach;
    const links = [];
    for (let slot = 0; slot < this.keysEach; slot++) {
      const patch = this.keySlots[first + slot];
      if (patch >= 0 && patch < this.keys.patches) links.push({ patch, at: home * this.keysEach + slot });
    }
    return links;
  }

  /** Likewise, the patches that look at it. It may be a key in several windows. @param {number} token */
  #linksTo(token) {
    const links = [];
    for (let home = this.keySlots.indexOf(token); home >= 0; home = this.keySlots.indexOf(token, home + 1)) {
      const first = Math.floor(home / this.keysEach) * this.queriesEach;
      for (let row = first; row < first + this.queriesEach; row++) {
        const patch = this.querySlots[row];
        const at = row * this.keysEach + (home % this.keysEach);
        if (patch >= 0 && patch < this.queries.patches) links.push({ patch, at });
      }
    }
    return links;
  }

  /** @param {Span} matrix @param {{patch: number, at: number}[]} links @param {number} patches */
  #gathered([start], links, patches) {
    const { numbers, valueOfHalf } = this.weights;
    const values = new Float32Array(patches);
    for (const { patch, at } of links) values[patch] += valueOfHalf[numbers[start + at]];
    return values;
  }
}

/** A decoder's queries, or a pooling head's, looking at the patches. */
export class CrossLayer {
  /** @param {Weights} weights @param {SentCrossLayer} sent @param {number} number */
  constructor(weights, sent, number) {
    const { crossName, crossLayers, scene } = weights.header;
    this.weights = weights;
    this.sent = sent;
    this.number = number;
    this.heads = sent.heads;
    this.name = crossLayers.length > 1 ? `${crossName} layer ${number}` : crossName;
    this.keys = new Tokens(sent.keys, scene);
    this.stage = crossName;
  }

  /** @param {{cross_query: number | null}} asked @returns {(HeadMap | null)[]} */
  maps({ cross_query }) {
    const row = this.sent.queries.indexOf(cross_query ?? 0);
    return this.sent.matrices.map((matrix) =>
      row < 0 ? null : headMap(this.weights.row(matrix, row, this.keys.patches), this.keys, []),
    );
  }
}

/** The change that selects a head. @param {AnyLayer} layer @param {Head} head @returns {Partial<Selection>} */
export const selecting = (layer, head) => ({ cross: layer instanceof CrossLayer, layer: layer.number, head });

/** @param {Float32Array} values @param {Tokens} on @param {number[]} sinks @returns {HeadMap} */
function headMap(values, on, sinks) {
  let max = 0;
  let maxWithoutSinks = 0;
  for (let patch = 0; patch < values.length; patch++) {
    const value = values[patch];
    if (value > max) max = value;
    if (value > maxWithoutSinks && !sinks.includes(patch)) maxWithoutSinks = value;
  }
  return { values, on, max, maxWithoutSinks };
}
