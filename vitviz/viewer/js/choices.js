// Each model's selection, and what the user changed in it, which is all that Python is told (selection.py).

import { isOnAGrid, isPinned } from "./frame.js";
import { Layer } from "./weights.js";
import { same } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Box, CrossChoice, Place, Selection} from "./types.js" */

export class Choices {
  /** @param {Parcel} parcel */
  constructor({ header, models }) {
    this.header = header;
    // The slider starts at the query, and must not follow it.
    const { slice } = models[0].sight(header.sides[0].selection);
    /** @type {Selection[]} */
    this.selections = header.sides.map((side) => ({ ...side.selection, slice }));
    /** @type {Record<string, Partial<Selection>>} By trace. It only grows, since one report may overtake another. */
    this.changes = {};
  }

  /** @param {number} model  Whose own fields are meant. @param {Partial<Selection>} change */
  change(model, change) {
    const { ownFields, pair, sides } = this.header;
    // The centre is a pin, too, once it no longer stands in for the readout.
    const endsStandIn = change.query === null || same(change.query, sides[0].centre);
    const fields = Object.entries(endsStandIn ? { ...change, wants_readout: true } : change);
    const shared = Object.fromEntries(fields.filter(([name]) => !ownFields.includes(name)));
    this.selections.forEach((_, at) => this.#set(at, at === model ? Object.fromEntries(fields) : shared));
    const { linked, cross, layer, head } = this.selections[model];
    if (pair?.changes && !cross && ("linked" in change || (linked && "layer" in change))) {
      this.selections.forEach((_, at) => this.#set(at, { cross, layer, head }));
    }
  }

  /** @param {number} model @param {Partial<Selection>} change */
  #set(model, change) {
    const { trace } = this.header.sides[model];
    this.selections[model] = { ...this.selections[model], ...change };
    this.changes[trace] = { ...this.changes[trace], ...change };
  }

  /**
   * A click pins a patch or lets it go; in a decoder, it chooses the object there.
   * @param {Frame} frame @param {Place} place @param {boolean} mayRelease @returns {Partial<Selection> | null}
   */
  clicked({ weights: { parcel, side }, selection, sight, layer }, place, mayRelease) {
    if (!(layer instanceof Layer)) {
      const found = objectAt(place, side.crossChoices);
      return found ? { cross_query: found.query } : null;
    }
    const query = sight.queryAt(place);
    if (!isOnAGrid(parcel, this.selections, query)) return null;
    const [among] = layer.ends(selection.direction);
    const cell = among.cellOf(query);
    const isOnPin = cell && isPinned(parcel, selection) && same(cell, among.cellOf(selection.query));
    return { query: isOnPin && mayRelease ? null : query };
  }
}

/** The smallest of the sure detections whose boxes hold a place. @param {Place} place @param {CrossChoice[]} choices */
function objectAt({ x, y }, choices) {
  const holds = (/** @type {Box} */ [left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom;
  const area = (/** @type {CrossChoice} */ { box }) => (box ? (box[2] - box[0]) * (box[3] - box[1]) : 0);
  return choices.filter(({ sure, box }) => sure && box && holds(box)).sort((a, b) => area(a) - area(b))[0];
}
