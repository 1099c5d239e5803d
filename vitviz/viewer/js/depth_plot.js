// Each head's mean distance, under its layer's thumbnails.

import { lanesOf } from "./lanes.js";
import { selecting } from "./weights.js";
import { headName, short } from "./words.js";

/** @import {Part} from "./markup.js" */
/** @import {Select, Selection} from "./types.js" */
/** @import {Weights} from "./weights.js" */

/** @param {Part} part @param {Weights} weights @param {Select} select */
export function plotDepth(part, { header, layers, columns }, select) {
  const plot = part(".depth");
  const lanes = lanesOf(columns);
  const isCrowded = lanes.width > 16;
  const distances = header.layers.flatMap(({ uniform, stats }) => [uniform, ...stats.map(([distance]) => distance)]);
  const top = 1.04 * Math.max(...distances) || 1;
  const x = (/** @type {number} */ lane) => `${(100 * lane) / lanes.width}%`;
  const y = (/** @type {number} */ distance) => `${100 * (1 - distance / top)}%`;

  plot.replaceChildren();
  const power = 10 ** Math.floor(Math.log10(top / 2));
  const step = power * ([1, 2, 5].find((times) => top / (times * power) < 4) ?? 10);
  for (let distance = 0; distance <= top; distance += step) {
    addSvg(plot, "line", { x2: x(lanes.layers[layers.length - 1].end), y1: y(distance), y2: y(distance) });
    addSvg(plot, "text", { x: -6, y: y(distance), dy: 4, "text-anchor": "end" }, short(distance, 3));
  }

  let level = null;
  for (const { number, sent } of layers) {
    const { start, end } = lanes.layers[number];
    // Layers of one level share a line, so that its dashes run evenly.
    if (!level || sent.uniform !== layers[number - 1].sent.uniform) {
      level = addSvg(plot, "line", { x1: x(start), y1: y(sent.uniform), y2: y(sent.uniform), class: "uniform" });
    }
    level.setAttribute("x2", x(end));
    const label = { x: x((start + end) / 2), y: "100%", dy: 13, "text-anchor": "middle" };
    if (!isCrowded || number % 2 === 0) addSvg(plot, "text", label, `${number}`);
  }

  for (const layer of layers) {
    const { start, end } = lanes.layers[layer.number];
    layer.sent.stats.slice(0, -1).forEach(([distance, , extra], head) => {
      const dot = addSvg(plot, "circle", {
        cx: x(start + 0.2 + ((end - start - 0.4) * (head + 0.5)) / layer.heads),
        cy: y(distance),
        r: isCrowded ? 2.3 : 3.2,
        class: extra > header.constants.hollow ? "hollow" : "",
        "data-head": `${layer.number}.${head}`,
      });
      addSvg(dot, "title", {}, `${headName(layer, head)}: ${distance.toFixed(1)} px`);
      dot.onclick = () => select(selecting(layer, head));
    });
  }
  const hollow = part(".hollow") ? " Hollow: mostly on extra tokens." : "";
  part(".depth-name").textContent = `Mean distance (px), ${header.convention}. Dashed: uniform.${hollow}`;
}

/** @param {Part} part @param {Selection} selection */
export function markDot(part, { cross, layer, head }) {
  part("circle.selected")?.classList.remove("selected");
  if (!cross) part(`circle[data-head="${layer}.${head}"]`)?.classList.add("selected");
}

/** @param {SVGElement} parent @param {string} tag @param {object} attributes */
function addSvg(parent, tag, attributes, text = "") {
  const element = /** @type {SVGElement} */ (document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}
