// The explorer. Python computes the weights, statistics and colours (payload.py); this keeps the selection,
// follows the pointer and the keys, has the other modules draw, and reports back (selection.py).

import { showControls, startControls, stepped } from "./controls.js";
import { markDot, plotDepth } from "./depth_plot.js";
import { frameOf } from "./frame.js";
import { drawLegend } from "./legend.js";
import { MARKUP } from "./markup.js";
import { Stage } from "./stage.js";
import { Thumbnails } from "./thumbnails.js";
import { Layer, Weights } from "./weights.js";
import { same } from "./words.js";

/** @import {Part} from "./markup.js" */
/** @import {Box, CrossChoice, Header, Place, Select, Selection} from "./types.js" */

const REPORT_DELAY = 120; // ms: a held arrow key is one report
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Viewer {
  /** @param {ParentNode} parent */
  constructor(parent) {
    this.root = Object.assign(document.createElement("div"), { className: "viewer", innerHTML: MARKUP });
    parent.append(this.root);
    this.weights = /** @type {Weights} */ (/** @type {unknown} */ (null));
    this.selection = /** @type {Selection} */ ({});
    /** @type {Partial<Selection>} All that the user changed on this trace, since a report may overtake the last. */
    this.changes = {};
    /** @type {Place | null} Under the pointer. */
    this.pointed = null;
    this.shiftIsHeld = false;
    /** @type {((key: string, value: unknown) => void) | undefined} Absent where there is no server. */
    this.send = undefined;
    this.request = this.timer = 0;
    this.stage = new Stage(this.part);
    this.thumbnails = new Thumbnails(this.part, this.select);
    this.ended = new AbortController();
    this.resizes = new ResizeObserver(() => this.redraw());
    this.resizes.observe(this.part(".panes"));
    this.listen();
  }

  /** @type {Part} */
  part = (selector) => this.root.querySelector(selector);

  /** @type {Select} */
  select = (change) => {
    if (change.query === null) change = { ...change, wants_readout: true };
    Object.assign(this.selection, change);
    Object.assign(this.changes, change);
    this.showSelection();
    this.redraw();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.report(), REPORT_DELAY);
  };

  /** @param {Uint8Array} bytes */
  receive(bytes) {
    const length = new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
    /** @type {Header} */
    const header = JSON.parse(new TextDecoder().decode(bytes.subarray(4, 4 + length)));
    if (header.id !== this.weights?.header.id) {
      if (!header.layers) return this.report(); // Python left the weights out, believing that they are here
      const isNew = header.trace !== this.weights?.header.trace;
      this.weights = new Weights(header, bytes.subarray(4 + length));
      if (isNew) {
        this.selection = header.selection;
        this.changes = {};
        this.pointed = null;
        this.stage.start(this.weights);
        startControls(this.part, this.weights);
        plotDepth(this.part, this.weights, this.select);
        this.showSelection();
      }
    }
    this.redraw();
  }

  end() {
    this.ended.abort();
    this.resizes.disconnect();
    clearTimeout(this.timer);
    this.stage.end();
    this.root.remove();
  }

  report() {
    clearTimeout(this.timer);
    this.timer = 0;
    const held = this.weights && {
      changes: { [this.weights.header.trace]: this.changes },
      has: this.weights.header.id,
    };
    this.send?.("report", { ...held, at: Date.now() });
  }

  listen() {
    const stage = this.part(".stage");
    const menu = this.part(".display");
    const { signal } = this.ended;
    stage.onpointermove = stage.onpointerdown = (/** @type {PointerEvent} */ event) => this.point(event);
    stage.onpointerleave = stage.onpointercancel = () => this.point(null);
    stage.onpointerup = (/** @type {PointerEvent} */ event) => {
      this.point(event);
      if (this.pointed && !event.button) this.click(this.pointed);
    };
    // The next click may be on Export, which must see this selection.
    this.root.onpointerleave = () => this.timer && this.report();
    const closeMenu = (/** @type {Event} */ event) => (menu.open &&= event.composedPath().includes(menu));
    document.addEventListener("pointerdown", closeMenu, { signal });
    document.addEventListener("keydown", (event) => this.press(event), { signal });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw(), { signal });
  }

  /** @param {PointerEvent | null} event */
  point(event) {
    if (!this.weights) return;
    this.pointed = event && this.stage.placeOf(event, this.weights.header.scene);
    this.shiftIsHeld = event?.shiftKey ?? false;
    this.redraw();
  }

  /** Pins a patch or lets it go; in a decoder, chooses the object there. @param {Place} place */
  click(place) {
    const { header } = this.weights;
    const layer = this.weights.selected(this.selection);
    if (layer instanceof Layer) {
      const [among] = layer.ends(this.selection.direction);
      const cell = among.cellOf(place);
      if (cell) this.select({ query: same(cell, among.cellOf(this.selection.query)) ? null : place });
    } else {
      const found = objectAt(place, header.crossChoices);
      if (found) this.select({ cross_query: found.query });
    }
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const target = /** @type {Element} */ (event.composedPath()[0]);
    const elsewhere = !this.root.contains(target) && target.closest("input, textarea, select, [role], [data-baseweb]");
    if (!this.weights || elsewhere || event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key === "Escape") {
      this.pointed = null;
      if (this.part(".display").open) this.part(".display").open = false;
      else this.select({ query: null });
      return;
    }
    const step = ARROWS[event.key];
    if (!step || target.matches("input") || (target.matches("select") && step[1])) return;
    event.preventDefault();
    this.select(stepped(this.weights, this.selection, step));
  }

  showSelection() {
    showControls(this.part, this.weights, this.selection, this.select);
    markDot(this.part, this.selection);
  }

  redraw() {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      if (!this.weights || !this.root.isConnected) return;
      const frame = frameOf(this.weights, this.selection, this.pointed, this.shiftIsHeld);
      this.thumbnails.draw(frame);
      this.stage.draw(frame);
      drawLegend(this.part, frame, this.send !== undefined);
    });
  }
}

/** The smallest of the sure detections whose boxes hold a place. @param {Place} place @param {CrossChoice[]} choices */
function objectAt({ x, y }, choices) {
  const holds = (/** @type {Box} */ [left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom;
  const area = (/** @type {CrossChoice} */ { box }) => (box ? (box[2] - box[0]) * (box[3] - box[1]) : 0);
  return choices.filter(({ sure, box }) => sure && box && holds(box)).sort((a, b) => area(a) - area(b))[0];
}

/** @type {WeakMap<ParentNode, Viewer>} */
const viewers = new WeakMap();

/**
 * Streamlit calls this again whenever the data or the theme changes.
 * @param {{data: Uint8Array, parentElement: ParentNode, setStateValue?: (key: string, value: unknown) => void}} component
 */
export default function mount({ data, parentElement, setStateValue }) {
  const viewer = viewers.get(parentElement) ?? new Viewer(parentElement);
  viewers.set(parentElement, viewer);
  viewer.send = setStateValue;
  viewer.receive(data);
  return () => {
    viewer.end();
    viewers.delete(parentElement);
  };
}
