// One picture's patches in every layer, as similar.py sends them, and their cosines to a query.

import { Tokens } from "./tokens.js";

/** @import {Parcel} from "./parcel.js" */
/** @import {Display, Place, Scene, SentTokens, Span} from "./types.js" */
/**
 * @typedef {{tokens: SentTokens, directions: Span}} SentDirections  [patch, channel], each of length `unit`.
 * @typedef {{name: string, scene: Scene, photo: Span, layers: SentDirections[]}} SentPicture
 *   Its layers are each block's output, and then the last norm's.
 * @typedef {{trace: string, pictures: SentPicture[], after: number | null, pin: Place | null, centre: Place,
 *            display: Display, reducedTo: number | null, unit: number}} SimilarHeader
 * @typedef {{values: Float32Array, on: Tokens, sinks: number[], min: number, max: number, best: number}} Cosines
 */

export class Directions {
  /** @param {Parcel} parcel @param {SentDirections} sent @param {Scene} scene @param {number} unit */
  constructor(parcel, sent, scene, unit) {
    this.tokens = new Tokens(sent.tokens, scene);
    this.numbers = parcel.array(sent.directions);
    this.channels = this.numbers.length / this.tokens.patches;
    this.unit = unit;
    /** @type {[Directions, number] | null} The query of `found`. */
    this.asked = null;
    /** @type {Cosines | null} */
    this.found = null;
  }

  /** @param {Directions} source @param {number} patch */
  isFoundFor(source, patch) {
    return this.asked?.[0] === source && this.asked[1] === patch;
  }

  /** To a patch of this picture or the other, in the same layer. @param {Directions} source @param {number} patch */
  find(source, patch) {
    if (this.isFoundFor(source, patch)) return;
    this.asked = [source, patch];
    if (patch < 0) {
      this.found = null;
      return;
    }
    const { numbers, channels, tokens, unit } = this;
    const own = source.numbers.subarray(patch * channels, (patch + 1) * channels);
    const query = Float64Array.from(own, (number) => number / unit ** 2);
    const values = new Float32Array(tokens.patches);
    let [min, best] = [1, 0];
    for (let other = 0, at = 0; other < values.length; other++) {
      let sum = 0;
      for (let channel = 0; channel < channels; channel++) sum += query[channel] * numbers[at++];
      values[other] = sum;
      if (values[other] < min) min = values[other];
      if (values[other] > values[best]) best = other;
    }
    this.found = { values, on: tokens, sinks: [], min, max: values[best], best };
  }
}
