// Each model's selection, and what the user changed in it, which is all that Python is told (selection.py).

import { isOnAGrid, isPinned } from "./frame.js";
import { Layer } from "./weights.js";
import { same } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Box, CrossChoice, Header, Place, Selection} from "./types.js" */

export class Choices {
  /** @param {Header} header */
  constructor(header) {
    this.header = header;
    this.selections = header.sides.map((side) => side.selection);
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
  clicked({ weights: { parcel, side }, selection, layer }, place, mayRelease) {
    if (!(layer instanceof Layer)) {
      const found = objectAt(place, side.crossChoices);
      return found ? { cross_query: found.query } : null;
    }
    if (!isOnAGrid(parcel, this.selections, place)) return null;
    const [among] = layer.ends(selection.direction);
    const cell = among.cellOf(place);
    const isOnPin = cell && isPinned(parcel, selection) && same(cell, among.cellOf(selection.query));
    return { query: isOnPin && mayRelease ? null : place };
  }
}

/** The smallest of the sure detections whose boxes hold a place. @param {Place} place @param {CrossChoice[]} choices */
function objectAt({ x, y }, choices) {
  const holds = (/** @type {Box} */ [left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom;
  const area = (/** @type {CrossChoice} */ { box }) => (box ? (box[2] - box[0]) * (box[3] - box[1]) : 0);
  return choices.filter(({ sure, box }) => sure && box && holds(box)).sort((a, b) => area(a) - area(b))[0];
}
