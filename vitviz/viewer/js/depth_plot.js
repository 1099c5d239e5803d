// Each head's distance, or the measure by which the heads are sorted, under its layer's thumbnails.

import { lanesOf } from "./lanes.js";
import { selecting } from "./weights.js";
import { headName, short } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Ranking} from "./ranking.js" */
/** @import {Select} from "./types.js" */

/** @param {Part} part @param {Frame} frame @param {Ranking} ranking @param {Select} select */
export function plotDepth(part, frame, { key, measure, values, ranked }, select) {
  const { parcel, side, layers, columns } = frame.weights;
  const plot = part(".depth");
  const lanes = lanesOf(columns);
  const isCrowded = lanes.width > 16;
  const withUniform = key === "distance" ? layers : [];
  const top = 1.04 * Math.max(ranked[0]?.value ?? 0, ...withUniform.map(({ sent }) => sent.uniform)) || 1;
  const x = (/** @type {number} */ lane) => `${(100 * lane) / lanes.width}%`;
  const y = (/** @type {number} */ value) => `${100 * (1 - value / top)}%`;

  plot.replaceChildren();
  const power = 10 ** Math.floor(Math.log10(top / 2));
  const step = power * ([1, 2, 5].find((times) => top / (times * power) < 4) ?? 10);
  const end = lanes.layers[key === "region" ? columns.length - 1 : layers.length - 1].end;
  for (let value = 0; value <= top; value += step) {
    addSvg(plot, "line", { x2: x(end), y1: y(value), y2: y(value) });
    addSvg(plot, "text", { x: -6, y: y(value), dy: 4, "text-anchor": "end" }, short(value, 3));
  }

  let level = null;
  for (const { number, sent } of withUniform) {
    const { start, end } = lanes.layers[number];
    // Layers of one level share a line, so that its dashes run evenly.
    if (!level || sent.uniform !== layers[number - 1].sent.uniform) {
      level = addSvg(plot, "line", { x1: x(start), y1: y(sent.uniform), y2: y(sent.uniform), class: "uniform" });
    }
    level.setAttribute("x2", x(end));
  }

  columns.forEach((layer, column) => {
    const { start, end } = lanes.layers[column];
    const label = { x: x((start + end) / 2), y: "100%", dy: 13, "text-anchor": "middle" };
    if (values[column] && (!isCrowded || layer.number % 2 === 0)) addSvg(plot, "text", label, `${layer.number}`);
    values[column]?.slice(0, -1).forEach((value, head) => {
      const dot = addSvg(plot, "circle", {
        cx: x(start + 0.2 + ((end - start - 0.4) * (head + 0.5)) / layer.heads),
        cy: y(value),
        r: isCrowded ? 2.3 : 3.2,
      });
      dot.classList.toggle(
        "hollow",
        key === "distance" && layers[column].sent.stats[head][2] > parcel.constants.hollow,
      );
      dot.classList.toggle("selected", layer === frame.layer && head === frame.selection.head);
      addSvg(dot, "title", {}, `${headName(layer, head)}: ${measure.written(value)}`);
      dot.onclick = () => select(selecting(layer, head));
    });
  });
  const hollow = part(".hollow") ? " Hollow: mostly on extra tokens." : "";
  const about = key === "distance" ? `, ${side.convention}. Dashed: uniform.${hollow}` : "";
  part(".depth-name").textContent = measure.name + about;
}

/** @param {SVGElement} parent @param {string} tag @param {object} attributes */
function addSvg(parent, tag, attributes, text = "") {
  const element = /** @type {SVGElement} */ (document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}
