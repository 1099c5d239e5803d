// Under the photo: the colour bar, what it measures, and what to do next.

import { fractions, painted } from "./colours.js";
import { gridsAgree, isPinned } from "./frame.js";
import { awaitsRegion } from "./ranking.js";
import { sinksBeyond } from "./stage.js";
import { isPatch } from "./tokens.js";
import { Layer } from "./weights.js";
import { crossChoice, queryName, short } from "./words.js";

/** @import {Scale} from "./colours.js" */
/** @import {Found, Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */

const RAMP = Float32Array.from({ length: 256 }, (_, at) => at / 255);

/** @param {Part} part @param {Frame} frame @param {boolean} hasServer */
export function drawLegend(part, frame, hasServer) {
  const { weights, selection, map, scale, between, hasTwin } = frame;
  const { display } = selection;
  const colours = weights.parcel.colours(display, scale.signed);
  const evenly = RAMP.map((share) => scale.bottom + share * (scale.top - scale.bottom));
  const ramp = scale.signed && map ? fractions(evenly, scale) : RAMP; // zero keeps the middle colour
  drawColourBar(part(".bar"), colours, ramp);

  const isClipped = map !== null && map.max > scale.top;
  const ticks = ticksOf(scale).map((value) => short(value));
  if (scale.signed ? isClipped : scale.bottom > 0) ticks[0] = `≤ ${ticks[0]}`;
  if (isClipped) ticks.push(`≥ ${ticks.pop()}`);
  part(".ticks").replaceChildren(
    ...ticks.map((text) => Object.assign(document.createElement("span"), { textContent: map ? text : "–" })),
  );

  let quantity = between ? "Difference in attention" : "Attention";
  if (selection.weighted) quantity += " weighted by value,";
  let name = `${quantity} ${selection.cross ? "from" : selection.direction} ${shownQuery(frame)}`;
  if (scale.log) name += ", log scale";
  if (display.scale === "shared") name += ", on a scale shared by all heads";
  else if (hasTwin) name += ", shared scale";
  const sinks = map && display.clip ? sinksBeyond(map, scale).length : 0;
  if (isClipped) name += sinks ? `. ○ Sink, above the scale (${short(map.max)})` : `. Highest: ${short(map.max)}`;
  part(".scale-name").textContent = name;
  part(".notice").textContent = map ? advice(frame) : whyNoMap(frame, hasServer);
  part(".notice").classList.toggle("advice", map !== null);
}

/** @param {HTMLCanvasElement} bar @param {Uint32Array} colours */
export function drawColourBar(bar, colours, ramp = RAMP) {
  bar.getContext("2d")?.putImageData(painted(ramp, ramp.length, colours), 0, 0);
}

/** @param {Scale} scale */
function ticksOf({ bottom, top, log }) {
  if (log) return [0, 1, 2, 3].map((step) => bottom * (top / bottom || 1) ** (step / 3));
  return [bottom, (bottom + top) / 2, top];
}

/** @param {Found} found */
function shownQuery({ weights: { side }, selection, layer, query }) {
  if (layer instanceof Layer) return queryName(query, layer.ends(selection.direction)[0], side);
  return crossChoice(selection, side)?.name;
}

/** @param {Frame} frame */
export function advice(frame) {
  const { selection } = frame;
  const { parcel, side } = frame.weights;
  if (awaitsRegion(frame)) return "Drag a box on the photo to sort the heads by it.";
  if (parcel.header.pair?.agreeing.length === 0) {
    return "No difference: the cells lie at different places. Give both models the whole picture, in equal patches.";
  }
  if (selection.cross) {
    const hasObjects = side.crossChoices.some((choice) => choice.sure);
    return hasObjects ? "Point to read weights; click an object to choose its query." : "Point to read weights.";
  }
  if (isPinned(parcel, selection)) return "Pinned. Point to read weights; click elsewhere to move the pin.";
  if (matchMedia("(hover: none)").matches) return "Tap or drag to pin the query.";
  if (side.complete) return "Click to pin the query. Drag a box to ask which heads look there.";
  return "Pointing moves this head's query. Click to pin it for all heads.";
}

/** @param {Found} found @param {boolean} hasServer @returns {string} */
function whyNoMap(found, hasServer) {
  const { layer, query, selection, between } = found;
  if (between && !gridsAgree(...between)) {
    return "The cells of these two layers lie at different places; select two layers with the same grid.";
  }
  if (between) return "The two models show no maps of the same query.";
  if (layer instanceof Layer && layer.lacks({ ...selection, query })) {
    return isPatch(query) ? "This model did not see that place." : `This layer has no token for ${shownQuery(found)}.`;
  }
  if (hasServer) return "Fetching these weights…";
  return selection.cross
    ? "This file holds only the first queries."
    : "This file holds at most one head in full, and the others for one query.";
}
