// One model, or the difference of two: its photo and map, and its thumbnails.

import { plotDepth } from "./depth_plot.js";
import { showHeading } from "./heading.js";
import { drawLegend } from "./legend.js";
import { PANE_MARKUP } from "./markup.js";
import { rankingOf } from "./ranking.js";
import { Slider } from "./slider.js";
import { Stage } from "./stage.js";
import { Thumbnails } from "./thumbnails.js";
import { selecting } from "./weights.js";

/** @import {Frame} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Select} from "./types.js" */

const WIDE = 3.5; // times its height, from which a picture would be a sliver beside its heads

export class Pane {
  /** @param {Element} parent @param {Frame} frame @param {Select} select */
  constructor(parent, frame, select) {
    this.root = Object.assign(document.createElement("div"), { className: "pane", innerHTML: PANE_MARKUP });
    parent.append(this.root);
    this.select = select;
    /** Without the pointer. */
    this.resting = frame;
    this.ranking = rankingOf(frame);
    this.stage = new Stage(this.part, frame.weights.parcel);
    this.slider = frame.weights.cuts.length ? new Slider(this.part, frame, select) : null;
    this.thumbnails = new Thumbnails(this.part, select);
  }

  /** @type {Part} */
  part = (selector) => this.root.querySelector(selector);

  /** All that the pointer does not change. @param {Frame} frame */
  show(frame) {
    this.resting = frame;
    this.ranking = rankingOf(frame);
    const [width, height] = frame.sight.scene.size;
    this.root.classList.toggle("wide", !this.slider && width > WIDE * height);
    this.part(".heads").hidden = !frame.maps.length;
    this.stage.show(frame);
    this.slider?.show(frame);
    showHeading(this.part, frame, this.ranking, this.select);
    plotDepth(this.part, frame, this.ranking, this.select);
  }

  /** @param {Frame} frame @param {boolean} withThumbnails */
  paint(frame, withThumbnails) {
    if (withThumbnails && frame.maps.length) this.thumbnails.draw(frame, this.ranking);
    this.stage.draw(frame);
    this.slider?.draw(frame);
  }

  /** @param {Frame} frame @param {boolean} hasServer */
  write(frame, hasServer) {
    this.stage.showTip(frame);
    drawLegend(this.part, frame, hasServer);
  }

  /** Moves the selection among the thumbnails, as they stand. @param {number[]} step */
  step([right, down]) {
    const { weights, selection, layer } = this.resting;
    const { lines } = this.ranking;
    const column = weights.columns.indexOf(layer);
    const next = weights.columns[column + right] ? column + right : column;
    const line = (selection.head === null ? -1 : lines[column].indexOf(selection.head)) + down;
    this.select(selecting(weights.columns[next], lines[next][Math.min(line, lines[next].length - 1)] ?? null));
  }

  end() {
    this.stage.end();
    this.root.remove();
  }
}
