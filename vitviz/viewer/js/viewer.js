// The explorer. Python computes the weights, statistics and colours (payload.py); this follows the pointer and the
// keys, has the panes draw, and reports what the user changed.

import { oncePerFrame } from "./canvas.js";
import { Choices } from "./choices.js";
import { showControls, startControls } from "./controls.js";
import { NO_POINTER, framesOf, isPinned } from "./frame.js";
import { followGestures } from "./gestures.js";
import { advice } from "./legend.js";
import { VIEWER_MARKUP } from "./markup.js";
import { Pane } from "./pane.js";
import { Parcel, unframed } from "./parcel.js";
import { SimilarViewer } from "./similar.js";
import { tallnessOf } from "./thumbnails.js";
import { isPatch } from "./tokens.js";
import { same } from "./words.js";

/** @import {Pointer} from "./frame.js" */
/** @import {Part} from "./markup.js" */
/** @import {Selection, Send} from "./types.js" */

const REPORT_DELAY = 120; // ms: a held arrow key is one report
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** @type {Record<string, number>} As in a video player. The arrow keys step too, while the slider has the focus. */
const SLICE_KEYS = { ",": -1, ".": 1 };

/** Of one picture and its models. */
class Viewer {
  /** @param {ParentNode} parent @param {Parcel} parcel */
  constructor(parent, parcel) {
    this.root = Object.assign(document.createElement("div"), { className: "viewer", innerHTML: VIEWER_MARKUP });
    parent.append(this.root);
    this.parcel = parcel;
    this.choices = new Choices(parcel);
    this.pointer = NO_POINTER;
    /** @type {Send | undefined} Absent where there is no server. */
    this.send = undefined;
    this.drawSoon = oncePerFrame(this.root, () => this.#draw());
    this.timer = this.lastUsed = 0;
    this.wantsToSave = false;
    /** Whether more than the pointer has changed since the last frame. */
    this.isStale = true;
    this.panes = framesOf(parcel, this.choices.selections, NO_POINTER).map(
      (frame, at) => new Pane(this.part(".panes"), frame, (change) => this.select(at, change)),
    );
    this.root.style.cssText = `--panes: ${this.panes.length}`;
    this.root.style.setProperty("--dimmed", `${parcel.constants.dimmed}`);
    this.root.dataset.panes = `${this.panes.length}`;
    this.root.classList.toggle("sliced", parcel.header.sides[0].stack !== null);
    const [start, beside] = this.choices.selections;
    const restsOnCentre = isPatch(start.query) && !isPinned(parcel, start) && !start.cross;
    this.root.classList.toggle("first-sight", restsOnCentre && !beside);
    this.ended = new AbortController();
    this.resizes = new ResizeObserver(() => requestAnimationFrame(() => this.show()));
    this.resizes.observe(this.part(".panes"));
    startControls(this.part, parcel);
    this.listen();
    this.show();
  }

  /** @type {Part} */
  part = (selector) => this.root.querySelector(selector);

  /** The difference's own fields are the first model's. @param {number} pane @param {Partial<Selection>} change */
  select(pane, change) {
    this.lastUsed = pane;
    this.choices.change(pane < this.parcel.models.length ? pane : 0, change);
    this.root.classList.remove("first-sight");
    this.show();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.report(), REPORT_DELAY);
  }

  /** Other weights of the same traces. @param {Parcel} parcel */
  receive(parcel) {
    this.parcel = parcel;
    this.show();
    if (this.wantsToSave) this.save();
  }

  /** It waits for the weights of the latest click. */
  save() {
    this.wantsToSave = !this.parcel.suits(this.choices.selections);
    if (!this.wantsToSave) this.parcel.save(this.choices.selections);
  }

  end() {
    this.ended.abort();
    this.resizes.disconnect();
    clearTimeout(this.timer);
    for (const pane of this.panes) pane.end();
    this.root.remove();
  }

  report() {
    clearTimeout(this.timer);
    this.timer = 0;
    this.send?.("report", { changes: this.choices.changes, has: this.parcel.header.id, at: Date.now() });
  }

  listen() {
    this.panes.forEach((pane, at) =>
      followGestures(pane.part(".stage"), () => pane.resting.sight.scene.size, {
        point: (pointer) => this.point(pointer),
        click: (place, mayRelease) => {
          const change = this.choices.clicked(pane.resting, place, mayRelease);
          if (change) this.select(at, change);
        },
        brush: (region) => this.select(at, { region, order: "region" }),
        fingerBrushes: () => this.choices.selections[0].order === "region",
      }),
    );
    this.part(".save").onclick = () => this.save();
    // The next click may be on Export, which must see this selection.
    // A report that came after that click would close its dialog.
    const reportNow = () => this.timer && this.report();
    const menu = this.part(".display");
    const { signal } = this.ended;
    this.root.onpointerleave = reportNow;
    document.addEventListener("pointerdown", reportNow, { signal, capture: true });
    const closeMenu = (/** @type {Event} */ event) => (menu.open &&= event.composedPath().includes(menu));
    document.addEventListener("pointerdown", closeMenu, { signal });
    // In the capture phase, a dialog that Escape is about to close is still there.
    document.addEventListener("keydown", (event) => this.press(event), { signal, capture: true });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw(), { signal });
  }

  /** @param {Pointer} pointer */
  point(pointer) {
    this.pointer = pointer;
    this.root.classList.remove("first-sight");
    this.drawSoon();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const target = /** @type {Element} */ (event.composedPath()[0]);
    const elsewhere = !this.root.contains(target) && target.closest("input, textarea, select, [role], [data-baseweb]");
    const isCovered = [...document.querySelectorAll("[role=dialog]")].some((dialog) => dialog.getClientRects().length);
    if (elsewhere || isCovered || event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key === "Escape") {
      this.pointer = NO_POINTER;
      if (this.part(".display").open) this.part(".display").open = false;
      else this.select(this.lastUsed, { query: null });
      return;
    }
    const { slider } = this.panes[this.lastUsed];
    if (slider && SLICE_KEYS[event.key] && !target.matches("select")) {
      event.preventDefault();
      slider.step(SLICE_KEYS[event.key]);
    }
    const step = ARROWS[event.key];
    if (!step || target.matches("[type=range]") || (target.matches("select") && step[1])) return;
    event.preventDefault();
    this.panes[this.lastUsed].step(step);
  }

  /** All that follows from the selection. */
  show() {
    const frames = framesOf(this.parcel, this.choices.selections, NO_POINTER);
    const { opacity, grey } = frames[0].selection.display;
    this.root.style.setProperty("--opacity", `${opacity}`);
    this.root.style.setProperty("--tallness", `${Math.max(...frames.map(tallnessOf))}`);
    this.root.classList.toggle("grey", grey);
    showControls(this.part, frames[this.lastUsed], (change) => this.select(this.lastUsed, change));
    this.part(".pair-advice").textContent = frames.length > 1 ? advice(frames[0]) : "";
    this.panes.forEach((pane, at) => pane.show(frames[at]));
    this.redraw();
  }

  redraw() {
    this.isStale = true;
    this.drawSoon();
  }

  #draw() {
    const frames = framesOf(this.parcel, this.choices.selections, this.pointer);
    // Thumbnails follow the pointer only where every head's matrix is here.
    const withThumbnails = this.isStale || this.parcel.header.sides.some((side) => side.complete);
    this.isStale = false;
    // Painting reads the layout, and would have it worked out again after each change of text.
    this.panes.forEach((pane, at) => pane.paint(frames[at], withThumbnails));
    this.panes.forEach((pane, at) => pane.write(frames[at], this.send !== undefined));
  }
}

/** @type {WeakMap<ParentNode, Viewer | SimilarViewer>} */
const viewers = new WeakMap();

/**
 * Streamlit calls this again whenever the data or the theme changes.
 * @param {{data: Uint8Array, parentElement: ParentNode, setStateValue?: Send}} component
 */
export default function mount({ data, parentElement, setStateValue }) {
  const [header, body] = unframed(data);
  const earlier = viewers.get(parentElement);
  const tracesOf = (/** @type {typeof header} */ { sides }) => sides.map((side) => side.trace);
  if (earlier && header.id === earlier.parcel.header.id) {
    earlier.redraw();
  } else if (!header.sides) {
    // Python left the weights out, believing that they are here.
    setStateValue?.("report", { changes: earlier?.choices.changes, at: Date.now() });
  } else if (earlier instanceof Viewer && same(tracesOf(header), tracesOf(earlier.parcel.header))) {
    earlier.receive(new Parcel(header, body));
  } else {
    earlier?.end();
    const Kind = header.sides.length ? Viewer : SimilarViewer;
    viewers.set(parentElement, new Kind(parentElement, new Parcel(header, body)));
  }
  const viewer = viewers.get(parentElement);
  if (viewer) viewer.send = setStateValue;
  return () => {
    viewers.get(parentElement)?.end();
    viewers.delete(parentElement);
  };
}

/** In the page of assets.py. */
export function mountInFile() {
  const text = atob(document.querySelector("#payload")?.textContent ?? "");
  const data = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
  const [{ picture, sides }] = unframed(data);
  document.title = [picture, ...sides.map((side) => side.model)].join(" · ");
  document.querySelector("h1")?.append(document.title);
  mount({ data, parentElement: document.body });
}
