// The toolbar: it shows what all models share of the selection, and changes it.

import { isPinned } from "./frame.js";
import { canOrderBy, orderOf } from "./ranking.js";
import { isPatch } from "./tokens.js";
import { selecting } from "./weights.js";
import { queryName, same } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Select} from "./types.js" */

/** @param {Part} part @param {Parcel} parcel */
export function startControls(part, parcel) {
  const { sides, pair, colours, page } = parcel.header;
  const cmaps = colours.map(
    ({ cmap }) => new Option(Array.isArray(cmap) ? "yours" : (cmap ?? "usual"), JSON.stringify(cmap)),
  );
  part("[name=cmap]").replaceChildren(...cmaps);
  part(".weighted").hidden = !sides.every((side) => side.hasValues);
  part(".linked").hidden = !pair?.changes;
  part(".order [value=slice_distance]").text = `Heads by ${sides[0].stack?.isClip ? "frames" : "slices"} apart`;
  for (const option of [...part(".order").options]) if (!canOrderBy(option.value, parcel.header)) option.remove();
  // Only a server can send the features, and only its payload can be saved.
  const canSwitch = page && sides[0].hasFeatures;
  Object.assign(part(".direction [value=similar]"), { hidden: !canSwitch, disabled: !canSwitch });
  part(".save").hidden = !page;
}

/** @param {Part} part @param {Frame} frame  Of the pane last used. @param {Select} select */
export function showControls(part, frame, select) {
  const { weights, selection } = frame;
  const { cross, query, direction, weighted, linked, display } = selection;
  part(".query").replaceChildren(...queryOptions(frame));
  part(".query").onchange = () => select(JSON.parse(part(".query").value));
  Object.assign(part(".direction"), { value: direction, hidden: cross });
  part(".direction").onchange = () => {
    const { value } = part(".direction");
    select(value === "similar" ? { similar: true } : { direction: value });
  };
  Object.assign(part(".weighted input"), { checked: weighted, onchange: () => select({ weighted: !weighted }) });
  Object.assign(part(".linked input"), { checked: linked, onchange: () => select({ linked: !linked }) });
  Object.assign(part(".order"), { value: orderOf(frame), onchange: () => select({ order: part(".order").value }) });

  const readout = readoutName(weights.parcel);
  const back = `${isPinned(weights.parcel, selection) || !isPatch(query) ? "Back to" : "Show"} ${readout}`;
  // A long name would push the next control onto another line.
  const release = { textContent: back.length > 12 ? "Readout" : back, title: `${back} (Escape)` };
  Object.assign(part(".release"), release, {
    disabled: cross || query === null,
    onclick: () => select({ query: null }),
  });

  for (const field of part(".display form").elements) {
    const value = /** @type {Record<string, unknown>} */ (display)[field.name];
    field[field.type === "checkbox" ? "checked" : "value"] = field.name === "cmap" ? JSON.stringify(value) : value;
  }
  part(".display").oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    const value = { checkbox: target.checked, range: +target.value }[target.type] ?? target.value;
    select({ display: { ...display, [target.name]: target.name === "cmap" ? JSON.parse(target.value) : value } });
  };
}

/** @param {Parcel} parcel */
const readoutName = ({ header }) => [...new Set(header.sides.map((side) => side.readout))].join(" / ");

/** Each option's value is the change that it makes. @param {Frame} frame */
function queryOptions({ weights, selection }) {
  const { parcel, side, layers, crossLayers } = weights;
  const { cross, query } = selection;
  const layer = layers[cross ? layers.length - 1 : selection.layer];
  const everyLayer = parcel.header.sides.flatMap((one) => one.layers);
  const extras = new Set(everyLayer.flatMap(({ queries, keys }) => [...queries.extras, ...keys.extras]));
  if (query !== readoutName(parcel)) extras.delete(readoutName(parcel));
  const toOwn = cross ? selecting(layer, null) : {};
  const own = [null, ...extras, ...(isPatch(query) ? [query] : [])].map((one) => {
    let name = one === null ? readoutName(parcel) : queryName(one, layer.ends(selection.direction)[0], side);
    if (isPatch(one) && parcel.models.length > 1) name = "the pin";
    if (isPatch(one) && !isPinned(parcel, selection)) name = "the pointer";
    const change = isPatch(one) && cross ? toOwn : { ...toOwn, query: one };
    return new Option(name, JSON.stringify(change), false, !cross && same(one, query));
  });
  if (!crossLayers.length) return own;

  const toCross = cross ? {} : selecting(crossLayers[crossLayers.length - 1], null);
  const crossOptions = (/** @type {boolean} */ sure) =>
    side.crossChoices
      .filter((choice) => choice.sure === sure)
      .map(({ query, name }) => {
        const change = JSON.stringify({ ...toCross, cross_query: query });
        return new Option(name, change, false, cross && query === selection.cross_query);
      });
  const groups = { Encoder: own, "Objects found": crossOptions(true), [side.crossName]: crossOptions(false) };
  return Object.entries(groups)
    .filter(([, options]) => options.length)
    .map(([label, options]) => {
      const group = Object.assign(document.createElement("optgroup"), { label });
      group.append(...options);
      return group;
    });
}
