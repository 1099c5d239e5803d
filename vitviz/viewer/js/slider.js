// The slider through a clip or a volume, and under it each slice's map and its share of the query's attention.

import { holding, surface } from "./canvas.js";
import { QUERY_COLOUR, opaque } from "./colours.js";
import { paintSmall } from "./thumbnails.js";
import { middleOf } from "./tokens.js";
import { Layer } from "./weights.js";
import { short } from "./words.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {HeadMap} from "./maps.js" */
/** @import {Cut, Slice} from "./sights.js" */
/** @import {Surface} from "./stage.js" */
/** @import {Tokens} from "./tokens.js" */
/** @import {Select} from "./types.js" */
/** @typedef {ReturnType<typeof tilesOf>} Tiles */

const WHEEL_STEP = 40; // pixels of a touchpad's scrolling; a wheel's notch is more, and is one step
const LEAST_BAR = 14; // in CSS pixels
const TEXT_HEIGHT = 14;
const TEXT_WIDTH = 26;

/** @param {Frame} frame */
const sliceOf = ({ sight }) => /** @type {Slice} */ (sight);
/** Attention to a query comes from many rows, and is no share of anything. @param {Frame} frame */
const isShared = ({ selection }) => selection.cross || selection.direction === "from";
/** @param {string} word */
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

export class Slider {
  /** @param {Part} part @param {Frame} frame @param {Select} select */
  constructor(part, frame, select) {
    this.part = part;
    this.select = select;
    this.resting = frame;
    this.scratch = new OffscreenCanvas(1, 1);
    const { cuts } = frame.weights;
    part(".slider").hidden = part(".sides").hidden = false;
    part(".cut").hidden = cuts.length === 1;
    part(".cut").append(...cuts.map(({ sent }) => new Option(capitalised(sent.name), sent.name)));
    part(".cut").onchange = () => {
      const cut = cuts[part(".cut").selectedIndex];
      select({ cut: cut.sent.name, slice: cut.at(null, this.resting.selection.query).slice, region: null });
    };
    part(".slider input").oninput = () => this.moveTo(part(".slider input").valueAsNumber);
    this.#followStrip(part(".shares"));
    this.#followWheel(part(".stage"), part(".slider"));
  }

  /** @param {number} by */
  step(by) {
    this.moveTo(sliceOf(this.resting).slice + by);
  }

  /** @param {number} asked */
  moveTo(asked) {
    const shown = sliceOf(this.resting);
    const { slice } = shown.cut.at(asked, null);
    if (slice !== shown.slice) this.select({ slice });
  }

  /** @param {HTMLElement} strip */
  #followStrip(strip) {
    strip.onclick = ({ offsetX }) => {
      const { cut } = sliceOf(this.resting);
      const { through, photos } = cut.sent;
      const tokens = this.resting.map?.on ?? cut.finest;
      const depth = tokens.along(through, (photos.length * offsetX) / strip.clientWidth);
      this.moveTo(Math.floor(middleOf(tokens.sent, through, depth)));
      this.part(".slider input").focus({ preventScroll: true });
    };
  }

  /** @param {HTMLElement[]} elements */
  #followWheel(...elements) {
    let turned = 0;
    const turn = (/** @type {WheelEvent} */ event) => {
      if (event.ctrlKey) return; // a pinch
      event.preventDefault();
      turned += event.deltaY + event.deltaX;
      if (Math.abs(turned) < WHEEL_STEP) return;
      this.step(Math.sign(turned));
      turned = 0;
    };
    for (const element of elements) element.addEventListener("wheel", turn, { passive: false });
  }

  /** All that the pointer does not change. @param {Frame} frame */
  show(frame) {
    this.resting = frame;
    const { cut, slice } = sliceOf(frame);
    const { name, through, numbers, sides } = cut.sent;
    const kind = frame.weights.side.stack?.isClip ? "frame" : "slice";
    const text = `${capitalised(kind)} ${numbers[slice]}`;
    this.part(".cut").value = name;
    this.part(".slice-name").textContent = text;
    const plane = [0, 1, 2].map((axis) =>
      axis === through ? sliceOf(frame).depthIn(frame.map?.on ?? cut.finest) : "·",
    );
    this.part(".plane").textContent = `patches (${plane.join(", ")})`;
    this.part(".shares-name").textContent = isShared(frame)
      ? `${frame.between ? "Difference in the share" : "Share of the attention"}, by ${kind}`
      : `${frame.between ? "Difference in the sum" : "Sum of the attention to it"}, by ${kind}`;
    this.part(".slider").style.setProperty("--slices", numbers.length);
    const state = { max: numbers.length - 1, value: slice, ariaLabel: capitalised(kind), ariaValueText: text };
    Object.assign(this.part(".slider input"), state);
    [...this.part(".sides").children].forEach((letter, at) => (letter.textContent = sides[at] ?? ""));
  }

  /** @param {Frame} frame */
  draw(frame) {
    const canvas = surface(this.part(".shares"));
    if (!frame.map) return;
    const tiles = tilesOf(canvas, sliceOf(frame).cut, frame.map.on);
    this.#drawMaps(canvas, tiles, frame, frame.map);
    drawShares(canvas, tiles, frame, frame.map);
  }

  /**
   * On the scale of the large map, with the query's outlined.
   * @param {Surface} canvas @param {Tiles} tiles @param {Frame} frame @param {HeadMap} map
   */
  #drawMaps({ context }, { middles, across, down }, frame, map) {
    const { weights, selection, layer, query, scale } = frame;
    const { cut } = sliceOf(frame);
    const { rows, cols } = cut.of(map.on).flat;
    const colours = opaque(weights.parcel.colours(selection.display, scale.signed), scale.signed);
    const strip = new ImageData(cols, rows * middles.length);
    const pixels = new Uint32Array(strip.data.buffer);
    middles.forEach((_, depth) => {
      paintSmall(
        pixels.subarray(depth * rows * cols),
        cols,
        cut.section(map, depth),
        scale,
        colours,
        selection.display,
      );
    });
    const maps = holding(this.scratch, strip);
    context.imageSmoothingEnabled = false;
    middles.forEach((x, depth) =>
      context.drawImage(maps, 0, depth * rows, cols, rows, x - across / 2, 1, across, down),
    );

    const { through } = cut.sent;
    const among = layer instanceof Layer && layer.ends(selection.direction)[0];
    const cell = among && among.cellOf(query);
    if (!among || !cell) return;
    const x = middles[map.on.along(through, middleOf(among.sent, through, cell[through]))];
    Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2 }).strokeRect(x - across / 2, 1, across, down);
  }
}

/**
 * One for each plane of cells, under its part of the slider.
 * @param {Surface} canvas @param {Cut} cut @param {Tokens} on
 */
function tilesOf({ width, height }, cut, on) {
  const { through, photos } = cut.sent;
  const { flat, planes } = cut.of(on);
  const lane = (width * on.sent.pitch[through]) / photos.length;
  const middles = planes.map((_, depth) => (width * middleOf(on.sent, through, depth)) / photos.length);
  const down = Math.max(1, Math.min(height - LEAST_BAR - TEXT_HEIGHT - 4, (lane - 3) / flat.aspect));
  return { lane, middles, across: down * flat.aspect, down };
}

/** @param {Surface} canvas @param {Tiles} tiles @param {Frame} frame @param {HeadMap} map */
function drawShares({ context, width, height }, { lane, middles, across, down }, frame, map) {
  const sight = sliceOf(frame);
  const sums = sight.cut.sums(map);
  const { color, accentColor, fontFamily } = getComputedStyle(context.canvas);
  const [lowest, highest] = [Math.min(0, ...sums), Math.max(0, ...sums)];
  const perUnit = (height - TEXT_HEIGHT - down - 4) / (highest - lowest || 1);
  const base = height - TEXT_HEIGHT + lowest * perUnit;
  const decimals = highest - lowest < 0.05 && lane >= 1.5 * TEXT_WIDTH ? 1 : 0;
  Object.assign(context, { font: `11px ${fontFamily}`, textAlign: "center" });
  sums.forEach((sum, depth) => {
    const isShown = depth === sight.depthIn(map.on);
    const tall = sum * perUnit;
    Object.assign(context, { fillStyle: isShown ? accentColor : color, globalAlpha: isShown ? 1 : 0.45 });
    context.fillRect(middles[depth] - across / 2, base - tall, across, tall + 0.5);
    context.globalAlpha = 1;
    const text = isShared(frame) ? `${short(+(100 * sum).toFixed(decimals), 3)}%` : short(+sum.toFixed(2));
    const x = Math.max(TEXT_WIDTH / 2, Math.min(width - TEXT_WIDTH / 2, middles[depth]));
    if (isShown || lane >= TEXT_WIDTH) context.fillText(text, x, height - 2);
  });
}
