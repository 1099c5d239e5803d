// The explorer for "is similar to": the cosine from the patch under the pointer to every patch, in every layer, of
// one picture or two.

import { oncePerFrame } from "./canvas.js";
import { SIMILAR_MARKUP } from "./markup.js";
import { SimilarPane } from "./similar_pane.js";

/** @import {SimilarHeader} from "./cosines.js" */
/** @import {Parcel} from "./parcel.js" */
/** @import {Place, Selection, Send} from "./types.js" */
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
    /** @type {Send | undefined} Absent where there is no server. */
    this.send = undefined;
    this.drawSoon = oncePerFrame(this.root, () => {
      if (this.isStale) this.#draw();
      this.isStale = false;
      this.#findOtherLayers();
    });
    this.turn = 0;
    this.isStale = true;
    this.panes = header.pictures.map((picture, at) => new SimilarPane(this, picture, at));
    this.root.style.cssText = `--dimmed: ${parcel.constants.dimmed}; --opacity: ${header.display.opacity}`;
    this.root.classList.toggle("grey", header.display.grey);
    this.part(".direction").onchange = () => this.change({ similar: false, direction: this.part(".direction").value });
    this.part(".release").onclick = () => this.keepPin(null);
    this.root.tabIndex = -1; // a click on the photo gives it the keys
    this.root.onkeydown = ({ key, target }) => {
      if (target instanceof HTMLSelectElement) return;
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
    this.isStale = true;
    this.drawSoon();
  }

  #findOtherLayers() {
    const { asked, panes, last } = this;
    const end = performance.now() + THUMBNAILS_TIME;
    for (let count = 0; count <= last && performance.now() < end; count++) {
      this.turn = (this.turn + 1) % (last + 1);
      for (const pane of panes) pane.find(this.turn, asked);
    }
    if (!panes.every((pane) => pane.hasFound(asked))) this.drawSoon();
  }

  #draw() {
    const { asked, panes, last } = this;
    const { reducedTo } = this.header;
    for (const pane of panes) pane.find(this.layer, asked);
    for (const pane of panes) pane.paint(asked);
    for (const pane of panes) pane.write(asked);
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
