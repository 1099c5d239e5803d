// The words around a pane's thumbnails: the selected head, its star, and the highest heads of a ranking.

import { Layer, selecting } from "./weights.js";
import { headName, same, slicesName } from "./words.js";
import { zoomOf } from "./zoom.js";

/** @import {Found, Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Ranking} from "./ranking.js" */
/** @import {Select, Side} from "./types.js" */
/** @import {AnyLayer} from "./weights.js" */

const MOST_STARRED = 64;
const MOST_RANKED = 5;

/** @param {Part} part @param {Frame} frame @param {Ranking} ranking @param {Select} select */
export function showHeading(part, frame, ranking, select) {
  const { weights, selection, sight, between } = frame;
  const [title, grids, stats] = between ? differenceWords(between, ranking) : headWords(frame);
  const model = between ? `${between[0].weights.name} − ${between[1].weights.name}` : weights.name;
  part(".star").hidden = between !== null;
  Object.assign(part(".model span"), { textContent: model, title: model });
  const isCut = between && part(".model").scrollWidth > part(".model").clientWidth;
  if (isCut) part(".model span").textContent = "First − second";
  part(".title").textContent = title;
  part(".grids").textContent = grids;
  part(".stats").textContent = stats;

  const { starred, layer, head, cross, display, direction } = selection;
  const others = starred.filter((one) => !same(one, [layer, head]));
  const isStarred = others.length < starred.length;
  Object.assign(part(".star"), { textContent: isStarred ? "★ Starred" : "☆ Star", ariaPressed: `${isStarred}` });
  part(".star").style.visibility = cross ? "hidden" : ""; // it keeps its room, or the thumbnails would jump
  part(".star").onclick = () =>
    select({ starred: isStarred ? others : [...others.slice(1 - MOST_STARRED), [layer, head]] });

  const notes = [];
  if (weights.layers.some((one) => zoomOf(one) < 1)) notes.push("* Zoomed to the query's window.");
  if (weights.layers.some((one) => sight.isAlong(one))) {
    notes.push(`Striped: a layer across ${slicesName(weights.side)}, the first at the left.`);
  }
  const hasSinks = display.clip && direction === "from" && weights.layers.some(({ sent }) => sent.sinks.length);
  if (hasSinks) notes.push("Grey: sinks above the scale.");
  if (ranking.isShown) notes.push(`Green bar: ${ranking.measure.name.toLowerCase()}.`);
  part(".thumbs-note").textContent = notes.join(" ");
  showRanked(part, ranking, select);
}

/** @param {Part} part @param {Ranking} ranking @param {Select} select */
function showRanked(part, { isShown, measure, ranked }, select) {
  const letter = (/** @type {AnyLayer} */ layer) => (layer instanceof Layer ? "L" : layer.stage[0]);
  const buttons = ranked.slice(0, MOST_RANKED).map(({ layer, head, value }) =>
    Object.assign(document.createElement("button"), {
      textContent: `${letter(layer)}${layer.number} H${head}: ${measure.written(value)}`,
      title: headName(layer, head),
      onclick: () => select(selecting(layer, head)),
    }),
  );
  part(".ranked").replaceChildren(...(isShown ? [measure.best, ...buttons] : []));
}

/** Its name, its grids and its statistics. @param {Found} found */
function headWords({ weights, layer, selection: { head } }) {
  if (!(layer instanceof Layer)) {
    const why = "Cross-attention: its query has no place on the picture, and so no distance.";
    return [headName(layer, head), `onto ${layer.keys.name}`, why];
  }
  const { queries, keys, sent } = layer;
  const grids = queries.name === keys.name ? keys.name : `${queries.name} onto ${keys.name}`;
  const stats = sent.stats[head ?? layer.heads];
  const [, entropy, extra] = stats;
  const off = weights.layers.flatMap((one) => one.sent.off).length;
  const facts = [distanceWords(stats, weights.side), `entropy ${entropy.toFixed(2)} nats`];
  if (sent.keys.extras.length) facts.push(`${(100 * extra).toFixed(0)}% on extra tokens`);
  else if (extra) facts.push(`${(100 * extra).toFixed(0)}% on padding`);
  if (off) facts.push(`${off} switched off`);
  return [
    headName(layer, head) + (head !== null && sent.off.includes(head) ? " (off)" : ""),
    sent.windows > 1
      ? `${grids}, ${layer.isAcrossSlices ? `across ${slicesName(weights.side)}` : "in windows"}`
      : grids,
    facts.join(" · "),
  ];
}

/** @param {number[]} stats @param {Side} side */
function distanceWords(stats, side) {
  const [distance, , , first, second] = stats.map((value) => value.toFixed(1));
  if (side.isSpectrogram) return `Distance ${second} steps in time and ${first} bins in frequency`;
  return side.stack
    ? `Distance ${distance} px within and ${first} across ${slicesName(side)}`
    : `Distance ${distance} px`;
}

/** @param {[Found, Found]} between @param {Ranking} ranking */
function differenceWords([first, second], { values, measure }) {
  const [ours, theirs] = [first, second].map(({ layer, selection }) => headName(layer, selection.head));
  const change = ours === theirs && !first.selection.cross ? values[first.layer.number] : null;
  const moved =
    change && `${measure.written(change[first.selection.head ?? first.layer.heads])} of its attention moved`;
  return ours === theirs ? [ours, "", moved ?? ""] : [`${ours} − ${theirs}`.replaceAll(" of heads", ""), "", ""];
}
