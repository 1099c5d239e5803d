// The explorer for "is similar to": the cosine from the patch under the pointer to every patch, in every layer, of
// one picture or two.

import { surface } from "./canvas.js";
import { QUERY_COLOUR, fractions, painted } from "./colours.js";
import { Directions } from "./cosines.js";
import { followGestures } from "./gestures.js";
import { SIMILAR_MARKUP, SIMILAR_PANE_MARKUP } from "./markup.js";
import { cellsOn, clipToSeen, drawMap } from "./stage.js";
import { short } from "./words.js";

/** @import {Cosines, SentPicture, SimilarHeader} from "./cosines.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Place, Selection} from "./types.js" */
/** @typedef {{picture: number, place: Place}} Asked */

const THUMBNAILS_TIME = 5; // ms of a frame; at large sizes, the other layers follow in the next frames

export class SimilarViewer {
  /** @param {ParentNode} parent @param {Parcel} parcel */
  constructor(parent, parcel) {
    this.root = Object.assign(document.createElement("div"), { className: "viewer", innerHTML: SIMILAR_MARKUP });
    parent.append(this.root);
    this.parcel = parcel;
    const header = (this.header = /** @type {SimilarHeader} */ (/** @type {unknown} */ (parcel.header)));
    this.last = header.pictures[0].layers.length - 1;
    this.layer = header.after ?? this.last;
    this.pin = header.pin;
    /** @type {Asked | null} */
    this.pointer = null;
    this.choices = { changes: { [header.trace]: {} } };
    /** @type {((key: string, value: unknown) => void) | undefined} Absent where there is no server. */
    this.send = undefined;
    this.request = this.turn = 0;
    this.panes = header.pictures.map((picture, at) => new SimilarPane(this, picture, at));
    this.root.style.cssText = `--dimmed: ${parcel.constants.dimmed}; --opacity: ${header.display.opacity}`;
    this.root.classList.toggle("grey", header.display.grey);
    this.part(".direction").onchange = () => this.change({ similar: false, direction: this.part(".direction").value });
    this.part(".release").onclick = () => this.keepPin(null);
    this.root.onkeydown = ({ key }) => {
      if (key === "Escape") this.keepPin(null);
      if (key === "ArrowLeft" || key === "ArrowRight") this.select(this.layer + (key === "ArrowLeft" ? -1 : 1));
    };
    this.resizes = new ResizeObserver(() => this.redraw());
    this.resizes.observe(this.root);
  }

  /** @param {string} selector @returns {any} */
  part = (selector) => this.root.querySelector(selector);

  /** @param {Partial<Selection>} change */
  change(change) {
    Object.assign(this.choices.changes[this.header.trace], change);
    this.send?.("report", { changes: this.choices.changes, has: this.parcel.header.id, at: Date.now() });
    this.redraw();
  }

  /** @param {number} layer */
  select(layer) {
    this.layer = Math.min(this.last, Math.max(0, layer));
    this.change({ after: this.layer === this.last ? null : this.layer });
  }

  /** @param {Place | null} place */
  keepPin(place) {
    this.pin = place;
    this.change({ query: place });
  }

  /** On the first picture. @param {Place} place @param {boolean} mayRelease */
  click(place, mayRelease) {
    const { tokens } = this.panes[0].layers[this.layer];
    const patch = tokens.indexOf(place);
    if (patch >= 0) this.keepPin(mayRelease && patch === tokens.indexOf(this.pin) ? null : place);
  }

  /** @returns {Asked} */
  get asked() {
    const { pin, pointer, panes, layer } = this;
    const isOnAPatch = pointer && panes[pointer.picture].layers[layer].tokens.cellOf(pointer.place);
    return isOnAPatch && !pin ? pointer : { picture: 0, place: pin ?? this.header.centre };
  }

  redraw() {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      if (this.root.isConnected) this.draw();
    });
  }

  draw() {
    const { asked, panes, last } = this;
    for (const pane of panes) pane.find(this.layer, asked);
    for (const pane of panes) pane.draw(asked);
    const end = performance.now() + THUMBNAILS_TIME;
    for (let count = 0; count <= last && performance.now() < end; count++) {
      this.turn = (this.turn + 1) % (last + 1);
      for (const pane of panes) pane.find(this.turn, asked);
    }
    const isDone = panes.every((pane) => pane.hasFound(asked));
    if (!isDone) this.redraw();

    const { reducedTo } = this.header;
    this.root.ariaBusy = `${!isDone}`;
    this.part(".direction").disabled = !this.send;
    this.part(".release").disabled = !this.pin;
    this.part(".title").textContent = this.layer === last ? "After the last norm" : `After layer ${this.layer}`;
    const where = panes.length > 1 ? " in the first picture" : "";
    const advice = this.pin ? "Pinned." : `Point at a patch; click${where} to pin it.`;
    const reduced = reducedTo ? ` Features are reduced to ${reducedTo} channels here, so cosines are approximate.` : "";
    this.part(".hint").textContent = advice + reduced;
  }

  end() {
    this.resizes.disconnect();
    for (const pane of this.panes) URL.revokeObjectURL(pane.part("img").src);
    this.root.remove();
  }
}

/** One picture: its map in the selected layer, and a thumbnail for each layer. */
class SimilarPane {
  /** @param {SimilarViewer} viewer @param {SentPicture} sent @param {number} number */
  constructor(viewer, sent, number) {
    const { parcel, header, last } = viewer;
    this.root = Object.assign(document.createElement("div"), { innerHTML: SIMILAR_PANE_MARKUP, className: "picture" });
    viewer.part(".similar").append(this.root);
    this.viewer = viewer;
    this.number = number;
    this.scene = sent.scene;
    this.scratch = new OffscreenCanvas(1, 1);
    this.layers = sent.layers.map((one) => new Directions(parcel, one, sent.scene, header.unit));
    this.root.style.setProperty("--shape", `${sent.scene.size[0] / sent.scene.size[1]}`);
    const photo = new Blob([parcel.array(sent.photo)], { type: "image/jpeg" });
    Object.assign(this.part("img"), { src: URL.createObjectURL(photo), alt: sent.name });
    this.buttons = this.layers.map(({ tokens }, layer) => {
      const button = Object.assign(document.createElement("button"), { onclick: () => viewer.select(layer) });
      const canvas = Object.assign(document.createElement("canvas"), { width: tokens.cols, height: tokens.rows });
      canvas.style.aspectRatio = `${tokens.aspect}`;
      button.append(canvas, layer === last ? "norm" : `${layer}`);
      return button;
    });
    this.part(".layers").append(...this.buttons);
    const ramp = Float32Array.from({ length: 256 }, (_, at) => at / 255);
    this.part(".bar")
      .getContext("2d")
      .putImageData(painted(ramp, ramp.length, parcel.colours(header.display, false)), 0, 0);
    followGestures(this.part(".stage"), sent.scene.size, {
      point: ({ place }) => {
        viewer.pointer = place && { picture: number, place };
        viewer.redraw();
      },
      click: (place, mayRelease) => number === 0 && viewer.click(place, mayRelease),
      brush: () => {},
      fingerBrushes: () => false,
    });
  }

  /** @param {string} selector @returns {any} */
  part = (selector) => this.root.querySelector(selector);

  /** @param {number} layer @param {Asked} asked @returns {[Directions, number]} */
  #queryIn(layer, { picture, place }) {
    const source = this.viewer.panes[picture].layers[layer];
    return [source, source.tokens.indexOf(place)];
  }

  /** @param {Asked} asked */
  hasFound(asked) {
    return this.layers.every((own, layer) => own.isFoundFor(...this.#queryIn(layer, asked)));
  }

  /** Brings a layer's cosines, and its thumbnail, up to date. @param {number} layer @param {Asked} asked */
  find(layer, asked) {
    const [own, query] = [this.layers[layer], this.#queryIn(layer, asked)];
    if (own.isFoundFor(...query)) return;
    own.find(...query);
    const context = this.buttons[layer].querySelector("canvas")?.getContext("2d");
    if (!own.found) return context?.reset();
    const colours = this.viewer.parcel.colours(this.viewer.header.display, false).map((colour) => colour | 0xff000000);
    const shares = fractions(own.found.values, scaleOfCosines(own.found));
    context?.putImageData(painted(shares, own.tokens.cols, colours), 0, 0);
  }

  /** @param {Asked} asked */
  draw(asked) {
    const { parcel, header, layer, pointer } = this.viewer;
    const { found, tokens } = this.layers[layer];
    const canvas = surface(this.part(".map"));
    this.buttons.forEach((button, at) => (button.ariaPressed = `${at === layer}`));
    if (!found) return;
    const isOwn = asked.picture === this.number;
    const marked = isOwn ? tokens.indexOf(asked.place) : found.best;
    const [row, col] = [Math.floor(marked / tokens.cols), marked % tokens.cols];
    const { left, top, across, down } = cellsOn(canvas, tokens);
    clipToSeen(canvas, this.scene);
    drawMap(canvas, this.scratch, found, parcel, header.display, scaleOfCosines(found));
    Object.assign(canvas.context, { strokeStyle: isOwn ? QUERY_COLOUR : "#fff", lineWidth: 2 });
    canvas.context.strokeRect(left + col * across, top + row * down, across, down);

    [found.min, found.max].forEach((end, at) => (this.part(".ticks").children[at].textContent = short(end)));
    const read = pointer?.picture === this.number && this.viewer.pin ? tokens.indexOf(pointer.place) : -1;
    const what = isOwn ? `Cosine to patch (${row}, ${col})` : `Best match: (${row}, ${col}), ${short(found.max)}`;
    this.part(".scale-name").textContent = read < 0 ? what : `${what}. Under the pointer: ${short(found.values[read])}`;
  }
}

/** @param {Cosines} cosines */
const scaleOfCosines = ({ min, max }) => ({ bottom: min, top: max, log: false, signed: false });
