// One picture's cosines: its map in the selected layer, and a thumbnail for each layer.

import { surface } from "./canvas.js";
import { QUERY_COLOUR, fractions, painted } from "./colours.js";
import { Directions } from "./cosines.js";
import { followGestures } from "./gestures.js";
import { drawColourBar } from "./legend.js";
import { SIMILAR_PANE_MARKUP } from "./markup.js";
import { cellsOn, clipToSeen, drawMap } from "./stage.js";
import { short } from "./words.js";

/** @import {Cosines, SentPicture} from "./cosines.js" */
/** @import {Asked, SimilarViewer} from "./similar.js" */

export class SimilarPane {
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
    drawColourBar(this.part(".bar"), parcel.colours(header.display, false));
    followGestures(this.part(".stage"), () => sent.scene.size, {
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

  /** The query's cell on its own picture, and the best match on the other. @param {Asked} asked */
  #marked({ picture, place }) {
    const { found, tokens } = this.layers[this.viewer.layer];
    const patch = picture === this.number ? tokens.indexOf(place) : (found?.best ?? 0);
    return [Math.floor(patch / tokens.cols), patch % tokens.cols];
  }

  /** @param {Asked} asked */
  paint(asked) {
    const { parcel, header, layer } = this.viewer;
    const { found, tokens } = this.layers[layer];
    const canvas = surface(this.part(".map"));
    if (!found) return;
    const [row, col] = this.#marked(asked);
    const { left, top, across, down } = cellsOn(canvas, tokens);
    clipToSeen(canvas, this.scene);
    drawMap(canvas, this.scratch, found, parcel, header.display, scaleOfCosines(found));
    Object.assign(canvas.context, { strokeStyle: asked.picture === this.number ? QUERY_COLOUR : "#fff", lineWidth: 2 });
    canvas.context.strokeRect(left + col * across, top + row * down, across, down);
  }

  /** @param {Asked} asked */
  write(asked) {
    const { layer, pointer, pin } = this.viewer;
    const { found, tokens } = this.layers[layer];
    this.buttons.forEach((button, at) => (button.ariaPressed = `${at === layer}`));
    this.part(".scale-name").textContent = "This layer has no patch there.";
    if (!found) return;
    [found.min, found.max].forEach((end, at) => (this.part(".ticks").children[at].textContent = short(end)));
    const cell = `(${this.#marked(asked).join(", ")})`;
    const what = asked.picture === this.number ? `Cosine to patch ${cell}` : `Best match: ${cell}, ${short(found.max)}`;
    const read = pin && pointer?.picture === this.number ? tokens.indexOf(pointer.place) : -1;
    this.part(".scale-name").textContent = read < 0 ? what : `${what}. Under the pointer: ${short(found.values[read])}`;
  }
}

/** @param {Cosines} cosines */
const scaleOfCosines = ({ min, max }) => ({ bottom: min, top: max, log: false, signed: false });
