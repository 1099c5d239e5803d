// Under the photo: the colour bar, what it measures, and what to do next.

import { paint } from "./colours.js";
import { isPatch } from "./tokens.js";
import { Layer } from "./weights.js";
import { crossChoice, queryName, short } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */

const RAMP = Float32Array.from({ length: 256 }, (_, at) => at / 255);

/** @param {Part} part @param {Frame} frame @param {boolean} hasServer */
export function drawLegend(part, frame, hasServer) {
  const { weights, selection, map, scale, colours } = frame;
  const { display } = selection;
  const bar = new ImageData(RAMP.length, 1);
  paint(bar, RAMP, colours);
  part(".bar").getContext("2d").putImageData(bar, 0, 0);

  const isClipped = map !== null && map.max > scale.top;
  const shares = scale.log
    ? Array.from({ length: scale.decades + 1 }, (_, at) => 10 ** (at - scale.decades))
    : [0, 0.5, 1];
  const ticks = shares.map((share) => short(share * scale.top));
  if (scale.log) ticks[0] = `≤ ${ticks[0]}`;
  if (isClipped) ticks.push(`≥ ${ticks.pop()}`);
  part(".ticks").replaceChildren(
    ...ticks.map((text) => Object.assign(document.createElement("span"), { textContent: map ? text : "–" })),
  );

  let name = `Attention ${selection.cross ? "from" : selection.direction} ${shownQuery(frame)}`;
  if (scale.log) name += ", log scale";
  if (display.scale === "shared") name += ", on a scale shared by all heads";
  if (isClipped) name += `; clipped, the maximum is ${short(map.max)}`;
  part(".scale-name").textContent = name;

  const isFlattened = map !== null && map.max > weights.header.constants.flattenedBy * map.maxWithoutSinks;
  let notice = map ? advice(frame) : whyNoMap(frame, hasServer);
  if (isFlattened && !display.clip) notice = "A few sink patches flatten this map.";
  part(".notice span").textContent = notice;
  Object.assign(part(".clip"), {
    hidden: !isFlattened && !display.clip,
    textContent: display.clip ? "Unclip sinks" : "Clip them",
  });
}

/** @param {Frame} frame */
function shownQuery({ weights: { header }, selection, layer, query }) {
  if (layer instanceof Layer) return queryName(query, layer.ends(selection.direction)[0], header);
  return crossChoice(selection, header)?.name;
}

/** @param {Frame} frame */
function advice({ weights: { header }, selection }) {
  if (selection.cross) {
    const hasObjects = header.crossChoices.some((choice) => choice.sure);
    return hasObjects ? "Point to read weights; click an object to choose its query." : "Point to read weights.";
  }
  if (isPatch(selection.query)) return "Pinned. Point to read weights; click elsewhere to move the pin.";
  if (header.complete) return "Point at a patch to make it the query; click to pin it. Arrow keys change the head.";
  return "Pointing moves this head's query. Click to pin it for all heads.";
}

/** @param {Frame} frame @param {boolean} hasServer */
function whyNoMap(frame, hasServer) {
  const { layer, query, selection } = frame;
  if (layer instanceof Layer && layer.lacks(query, selection.direction)) {
    return `This layer has no token for ${shownQuery(frame)}; choose a patch.`;
  }
  if (hasServer) return "Fetching these weights…";
  return selection.cross
    ? "This file holds only the first queries."
    : "This file holds at most one head in full, and the others for one query.";
}
