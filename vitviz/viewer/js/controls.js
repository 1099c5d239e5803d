// The lists, buttons and headings: they show the selection, and change it.

import { isPatch } from "./tokens.js";
import { Layer, selecting } from "./weights.js";
import { headName, queryName, same } from "./words.js";

/** @import {Part} from "./markup.js" */
/** @import {Select, Selection} from "./types.js" */
/** @import {Weights} from "./weights.js" */

const MOST_STARRED = 64;

/** @param {Part} part @param {Weights} weights */
export function startControls(part, { header }) {
  part("[name=cmap]").replaceChildren(...Object.keys(header.colours).map((name) => new Option(name)));
  const back = `Back to ${header.readout}`;
  // A long name would push the next control onto another line.
  Object.assign(part(".release"), { textContent: back.length > 12 ? "Release" : back, title: `${back} (Escape)` });
}

/** @param {Part} part @param {Weights} weights @param {Selection} selection @param {Select} select */
export function showControls(part, weights, selection, select) {
  const { cross, query, direction, display, starred } = selection;
  part(".query").replaceChildren(...queryOptions(weights, selection));
  part(".query").onchange = () => select(JSON.parse(part(".query").value));
  Object.assign(part(".direction"), { value: direction, hidden: cross });
  part(".direction").onchange = () => select({ direction: part(".direction").value });
  part(".release").hidden = cross || query === null;
  part(".release").onclick = () => select({ query: null });

  for (const field of part(".display form").elements) {
    field[field.type === "checkbox" ? "checked" : "value"] = display[field.name] ?? "inferno";
  }
  part(".display").oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    const value = { checkbox: target.checked, range: +target.value }[target.type] ?? target.value;
    select({ display: { ...display, [target.name]: value } });
  };
  part(".clip").onclick = () => select({ display: { ...display, clip: !display.clip } });

  const others = starred.filter((one) => !same(one, [selection.layer, selection.head]));
  const isStarred = others.length < starred.length;
  Object.assign(part(".star"), { textContent: isStarred ? "★ Starred" : "☆ Star", ariaPressed: `${isStarred}` });
  part(".star").style.visibility = cross ? "hidden" : ""; // it keeps its room, or the thumbnails would jump
  part(".star").onclick = () =>
    select({ starred: isStarred ? others : [...others.slice(1 - MOST_STARRED), [selection.layer, selection.head]] });
  showHeading(part, weights, selection);
}

/** The change that an arrow key makes. @param {Weights} weights @param {Selection} selection @param {number[]} step */
export function stepped(weights, selection, [right, down]) {
  const current = weights.selected(selection);
  const layer = weights.columns[weights.columns.indexOf(current) + right] ?? current;
  const head = Math.min(layer.heads - 1, (selection.head ?? -1) + down);
  return selecting(layer, head < 0 ? null : head);
}

/** Each option's value is the change that it makes. @param {Weights} weights @param {Selection} selection */
function queryOptions(weights, selection) {
  const { header, layers, crossLayers } = weights;
  const { cross, query } = selection;
  const layer = layers[cross ? layers.length - 1 : selection.layer];
  const extras = new Set(header.layers.flatMap(({ queries, keys }) => [...queries.extras, ...keys.extras]));
  if (query !== header.readout) extras.delete(header.readout);
  const toOwn = cross ? selecting(layer, null) : {};
  const own = [null, ...extras, ...(isPatch(query) ? [query] : [])].map((one) => {
    const name = queryName(one, layer.ends(selection.direction)[0], header);
    return new Option(name, JSON.stringify({ ...toOwn, query: one }), false, !cross && same(one, query));
  });
  if (!crossLayers.length) return own;

  const toCross = cross ? {} : selecting(crossLayers[crossLayers.length - 1], null);
  const crossOptions = (/** @type {boolean} */ sure) =>
    header.crossChoices
      .filter((choice) => choice.sure === sure)
      .map(({ query, name }) => {
        const change = JSON.stringify({ ...toCross, cross_query: query });
        return new Option(name, change, false, cross && query === selection.cross_query);
      });
  const groups = { Encoder: own, "Objects found": crossOptions(true), [header.crossName]: crossOptions(false) };
  return Object.entries(groups)
    .filter(([, options]) => options.length)
    .map(([label, options]) => {
      const group = Object.assign(document.createElement("optgroup"), { label });
      group.append(...options);
      return group;
    });
}

/** @param {Part} part @param {Weights} weights @param {Selection} selection */
function showHeading(part, weights, selection) {
  const { head } = selection;
  const layer = weights.selected(selection);
  if (!(layer instanceof Layer)) {
    part(".title").textContent = headName(layer, head);
    part(".grids").textContent = `onto ${layer.keys.name}`;
    part(".stats").textContent = "Cross-attention: its query has no place on the picture, and so no distance.";
    return;
  }
  const { queries, keys, sent } = layer;
  part(".title").textContent = headName(layer, head) + (head !== null && sent.off.includes(head) ? " (off)" : "");
  const grids = queries.name === keys.name ? keys.name : `${queries.name} onto ${keys.name}`;
  part(".grids").textContent = sent.windows > 1 ? `${grids}, in windows` : grids;
  const [distance, entropy, extra] = sent.stats[head ?? layer.heads];
  const off = weights.layers.flatMap((one) => one.sent.off).length;
  const facts = [`Distance ${distance.toFixed(1)} px`, `entropy ${entropy.toFixed(2)} nats`];
  if (sent.keys.extras.length) facts.push(`${(100 * extra).toFixed(0)}% on extra tokens`);
  else if (extra) facts.push(`${(100 * extra).toFixed(0)}% on padding`);
  if (off) facts.push(`${off} switched off`);
  part(".stats").textContent = facts.join(" · ");
}
