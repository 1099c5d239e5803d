// A head's map, and the sums and differences of maps.

/** @import {ShownMap} from "./sights.js" */
/** @import {Tokens} from "./tokens.js" */
/** @import {Box} from "./types.js" */
/** @typedef {{values: Float32Array, on: Tokens, sinks: number[], max: number, maxWithoutSinks: number}} HeadMap */

/** Its maxima are of magnitudes. @param {Float32Array} values @param {Tokens} on @param {number[]} sinks */
export function headMap(values, on, sinks) {
  let max = 0;
  let maxWithoutSinks = 0;
  for (let patch = 0; patch < values.length; patch++) {
    const size = Math.abs(values[patch]);
    if (size > max) max = size;
    if (size > maxWithoutSinks && !sinks.includes(patch)) maxWithoutSinks = size;
  }
  return { values, on, sinks, max, maxWithoutSinks };
}

/** Each head's map, and then the mean of those that are on. @param {HeadMap[]} maps @param {number[]} off */
export function withMean(maps, off) {
  const live = maps.filter((_, head) => !off.includes(head));
  const mean = new Float32Array(maps[0].values.length);
  for (const { values } of live) for (let at = 0; at < mean.length; at++) mean[at] += values[at] / live.length;
  return [...maps, headMap(mean, maps[0].on, maps[0].sinks)];
}

/** The first less the second. @param {HeadMap | null} first @param {HeadMap | null} second */
export function differenceOf(first, second) {
  if (!first || !second) return null;
  const values = new Float32Array(first.values.length);
  for (let at = 0; at < values.length; at++) values[at] = first.values[at] - second.values[at];
  return headMap(values, first.on, [...first.sinks, ...second.sinks]);
}

/**
 * The share of a map inside a box. A cell counts by how much of it is inside.
 * @param {ShownMap} map @param {Box} box
 */
export function shareInside({ values, on }, box) {
  const [across, down] = on.covered(box);
  let inside = 0;
  let total = 0;
  for (let patch = 0; patch < values.length; patch++) {
    inside += values[patch] * across[patch % on.cols] * down[Math.floor(patch / on.cols)];
    total += values[patch];
  }
  return inside / (total || 1);
}

/** The fewest patches that hold `mass` of the total. @param {Float32Array} values @param {number} mass */
export function massMask(values, mass) {
  const mask = new Uint8Array(values.length);
  let left = mass * values.reduce((sum, value) => sum + value, 0);
  for (const patch of [...values.keys()].sort((a, b) => values[b] - values[a])) {
    if (left <= 0) break;
    mask[patch] = 1;
    left -= values[patch];
  }
  return mask;
}
