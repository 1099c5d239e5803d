// One model's weights on the picture, and one query's maps out of them.

import { headMap, withMean } from "./maps.js";
import { Cut, WholePhoto } from "./sights.js";
import { Tokens } from "./tokens.js";
import { same } from "./words.js";

/** @import {HeadMap} from "./maps.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Head, Query, Row, Selection, SentCrossLayer, SentLayer, Side, Span} from "./types.js" */
/**
 * @typedef {Layer | CrossLayer} AnyLayer
 * @typedef {{patch: number, from: number, to: number, at: number, share: number}} Link
 *   A patch of a map; the slots of its weight's query and key, counted through all windows; its place in a matrix;
 *   and how much of that weight counts.
 */

export class Weights {
  /** @param {Parcel} parcel @param {Side} side @param {string} name */
  constructor(parcel, side, name) {
    this.parcel = parcel;
    this.side = side;
    this.name = name;
    this.layers = side.layers.map((sent, number) => new Layer(this, sent, number));
    this.crossLayers = side.crossLayers.map((sent, number) => new CrossLayer(this, sent, number));
    /** @type {AnyLayer[]} From left to right, as the thumbnails have them. */
    this.columns = [...this.layers, ...this.crossLayers];
    const { stack, scene } = side;
    this.cuts = stack?.cuts.map((sent) => new Cut(sent, new Tokens(stack.finest, scene))) ?? [];
  }

  /** @param {Selection} selection */
  sight({ cut, slice, query }) {
    const chosen = this.cuts.find(({ sent }) => sent.name === cut) ?? this.cuts[0];
    return chosen ? chosen.at(slice, query) : new WholePhoto(this.side);
  }

  /** @param {Selection} selection @returns {AnyLayer} */
  selected({ cross, layer }) {
    return (cross ? this.crossLayers : this.layers)[layer];
  }
}

/** Attention among a layer's own tokens. A layer without windows has one, which holds them all. */
export class Layer {
  /** @param {Weights} weights @param {SentLayer} sent @param {number} number */
  constructor({ parcel, side }, sent, number) {
    this.parcel = parcel;
    this.side = side;
    this.sent = sent;
    this.number = number;
    this.heads = sent.heads;
    this.name = `Layer ${number}`;
    this.queries = new Tokens(sent.queries, side.scene, side.stack?.finest);
    this.keys = new Tokens(sent.keys, side.scene, side.stack?.finest);
    this.stage = side.crossLayers.length ? `Encoder, ${this.queries.name}` : this.queries.name;
    this.querySlots = parcel.array(sent.querySlots);
    this.keySlots = parcel.array(sent.keySlots);
    this.queriesEach = this.querySlots.length / sent.windows;
    this.keysEach = this.keySlots.length / sent.windows;
    const plane = this.keys.rows * this.keys.cols;
    const isAtOnePlace = this.keySlots
      .subarray(0, this.keysEach)
      .every((key) => (key - this.keySlots[0]) % plane === 0);
    /** Whether each window is one place of the frame, in every slice. */
    this.isAcrossSlices = side.stack !== null && isAtOnePlace;
    /** @type {Map<Span, HeadMap[]>} Out of the rows that were sent, which the pointer does not change. */
    this.kept = new Map();
  }

  /** The tokens among which a query is chosen, and those that its map shows. @param {string} direction */
  ends(direction) {
    return direction === "from" ? [this.queries, this.keys] : [this.keys, this.queries];
  }

  /** @param {Head} head @param {boolean} weighted */
  hasMatrix(head, weighted) {
    const { complete, madeFor } = this.side;
    return complete || (this.sent.matrices[head ?? this.heads] !== null && weighted === madeFor.weighted);
  }

  /** Whether the query is none of this layer's tokens. @param {Row} asked */
  lacks(asked) {
    if (asked.query !== null) return this.ends(asked.direction)[0].indexOf(asked.query) < 0;
    return this.#sentRows(asked) === null;
  }

  /** For each head, and then their mean; null where the weights are not here. @param {Row} asked */
  maps(asked) {
    const { query, direction, weighted } = asked;
    const { matrices, off } = this.sent;
    const [among, on] = this.ends(direction);
    const sinks = direction === "from" ? this.sent.sinks : [];
    const rows = this.#sentRows(asked);
    if (rows) {
      const maps =
        this.kept.get(rows) ?? matrices.map((_, head) => headMap(this.parcel.row(rows, head, on.patches), on, sinks));
      this.kept.set(rows, maps);
      return maps;
    }
    const token = among.indexOf(query);
    if (token < 0) return matrices.map(() => null);
    const links = direction === "from" ? this.#linksFrom(token) : this.#linksTo(token);
    const maps = matrices.map((matrix, head) =>
      matrix && this.hasMatrix(head, weighted)
        ? headMap(this.#gathered(matrix, head, links, weighted, on.patches), on, sinks)
        : null,
    );
    return this.side.complete ? withMean(/** @type {HeadMap[]} */ (maps.slice(0, -1)), off) : maps;
  }

  /** 1 for each patch that the query may look at; null if it may look everywhere. @param {Query} query */
  windowOf(query) {
    const token = this.queries.indexOf(query);
    if (token < 0 || token >= this.queries.patches || (this.sent.windows === 1 && !this.sent.visible)) return null;
    const visible = this.sent.visible && this.parcel.array(this.sent.visible);
    const mask = new Uint8Array(this.keys.patches);
    for (const { patch, at } of this.#linksFrom(token)) if (!visible || visible[at]) mask[patch] = 1;
    return mask;
  }

  /** Undefined if they were not sent, and null if this layer has none. @param {Row} asked */
  #sentRows({ query, direction, weighted }) {
    const at = this.side.rows.findIndex(
      (row) => row.direction === direction && row.weighted === weighted && same(row.query, query),
    );
    return this.sent.rows[at];
  }

  /** To the patches that a token looks at. An extra token has a copy in each window. @param {number} token */
  #linksFrom(token) {
    const copies = slotsOf(token, this.querySlots);
    /** @type {Link[]} */
    const links = [];
    for (const from of copies) {
      const first = Math.floor(from / this.queriesEach) * this.keysEach;
      for (let to = first; to < first + this.keysEach; to++) {
        const patch = this.keySlots[to];
        const at = from * this.keysEach + to - first;
        if (patch >= 0 && patch < this.keys.patches) links.push({ patch, from, to, at, share: 1 / copies.length });
      }
    }
    return links;
  }

  /** From the patches that look at it. It may be a key in several windows. @param {number} token */
  #linksTo(token) {
    /** @type {Link[]} */
    const links = [];
    for (const to of slotsOf(token, this.keySlots)) {
      const first = Math.floor(to / this.keysEach) * this.queriesEach;
      for (let from = first; from < first + this.queriesEach; from++) {
        const patch = this.querySlots[from];
        const at = from * this.keysEach + (to % this.keysEach);
        if (patch >= 0 && patch < this.queries.patches) links.push({ patch, from, to, at, share: 1 });
      }
    }
    return links;
  }

  /**
   * A lone matrix comes without `values`, being already weighted if that was asked for.
   * @param {Span} matrix @param {number} head @param {Link[]} links @param {boolean} weighted @param {number} patches
   */
  #gathered([start], head, links, weighted, patches) {
    const { numbers, valueOfHalf } = this.parcel;
    const factors = weighted ? this.sent.values : null;
    const norms = factors ? factors.norms[0] + head * this.keySlots.length : 0;
    const totals = factors ? factors.totals[0] + head * this.querySlots.length : 0;
    const values = new Float32Array(patches);
    for (const { patch, from, to, at, share } of links) {
      const factor = factors ? valueOfHalf[numbers[norms + to]] / (valueOfHalf[numbers[totals + from]] || 1) : 1;
      values[patch] += share * factor * valueOfHalf[numbers[start + at]];
    }
    return values;
  }
}

/** @param {number} token @param {Int16Array} slots */
function slotsOf(token, slots) {
  const found = [];
  for (let slot = slots.indexOf(token); slot >= 0; slot = slots.indexOf(token, slot + 1)) found.push(slot);
  return found;
}

/** A decoder's queries, or a pooling head's, looking at the patches. */
export class CrossLayer {
  /** @param {Weights} weights @param {SentCrossLayer} sent @param {number} number */
  constructor({ parcel, side }, sent, number) {
    this.parcel = parcel;
    this.sent = sent;
    this.number = number;
    this.heads = sent.heads;
    this.name = side.crossLayers.length > 1 ? `${side.crossName} layer ${number}` : side.crossName;
    this.keys = new Tokens(sent.keys, side.scene, side.stack?.finest);
    this.stage = side.crossName;
  }

  /** @param {{cross_query: number | null, weighted: boolean}} asked @returns {(HeadMap | null)[]} */
  maps({ cross_query, weighted }) {
    const { parcel, sent, keys } = this;
    const row = sent.queries.indexOf(cross_query ?? 0);
    if (row < 0) return Array(this.heads + 1).fill(null);
    const maps = sent.matrices.map((matrix, head) => {
      const values = parcel.row(matrix, row, keys.patches);
      if (!weighted || !sent.values) return headMap(values, keys, []);
      const norms = parcel.row(sent.values.norms, head, keys.patches);
      const total = parcel.row(sent.values.totals, head, sent.queries.length)[row] || 1;
      const carried = values.map((weight, patch) => (weight * norms[patch]) / total);
      return headMap(carried, keys, []);
    });
    return withMean(maps, []);
  }
}

/** The change that selects a head. @param {AnyLayer} layer @param {Head} head @returns {Partial<Selection>} */
export const selecting = (layer, head) => ({ cross: layer instanceof CrossLayer, layer: layer.number, head });
