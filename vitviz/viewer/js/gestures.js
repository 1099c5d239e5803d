// What a mouse or a finger does on a photo: point, click, and drag.

import { NO_POINTER } from "./frame.js";

/** @import {Pointer} from "./frame.js" */
/** @import {Box, Place} from "./types.js" */
/**
 * @typedef {object} Gestures
 * @property {(pointer: Pointer) => void} point
 * @property {(place: Place, mayRelease: boolean) => void} click
 * @property {(region: Box) => void} brush
 * @property {() => boolean} fingerBrushes  Otherwise a finger, which cannot hover, drags the query along.
 */

const LEAST_DRAG = 8; // CSS pixels

/** @param {HTMLElement} stage @param {() => number[]} size  Of the picture. @param {Gestures} gestures */
export function followGestures(stage, size, gestures) {
  /** @type {PointerEvent | null} */
  let pressed = null;
  let hasDragged = false;

  /** Rounded, since it may end up in a link and a caption. @param {MouseEvent} event @returns {Place} */
  function placeOf({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    const [x, y] = shares.map((share, axis) => +(size()[axis] * Math.min(1, Math.max(0, share))).toPrecision(4));
    return { x, y };
  }

  /** @param {PointerEvent} event @returns {Box | null} */
  function brushedBy(event) {
    if (!pressed || !hasDragged || (event.pointerType === "touch" && !gestures.fingerBrushes())) return null;
    const [a, b] = [placeOf(pressed), placeOf(event)];
    return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
  }

  const point = (/** @type {PointerEvent} */ event) =>
    gestures.point({ place: placeOf(event), onlyReads: event.shiftKey, brushed: brushedBy(event) });

  stage.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    [pressed, hasDragged] = [event, false];
    stage.setPointerCapture(event.pointerId);
    point(event);
  };
  stage.onpointermove = (event) => {
    if (pressed && !event.isPrimary) return;
    if (pressed) hasDragged ||= Math.hypot(event.x - pressed.x, event.y - pressed.y) > LEAST_DRAG;
    point(event);
  };
  stage.onpointerup = (event) => {
    if (!pressed || !event.isPrimary) return;
    const region = brushedBy(event);
    pressed = null;
    point(event);
    if (region && region[2] > region[0] && region[3] > region[1]) gestures.brush(region);
    else if (hasDragged) gestures.click(placeOf(event), false);
  };
  // The second click of a double click must not undo the first.
  stage.onclick = (event) => hasDragged || gestures.click(placeOf(event), event.detail < 2);
  stage.onpointerleave = stage.onpointercancel = () => {
    pressed = null;
    gestures.point(NO_POINTER);
  };
}
