// A layer's queries or keys: where its patches lie, and which of them a query means.

/** @import {Box, Place, Query, Scene, SentTokens, Voxel} from "./types.js" */

/** @param {Query} query @returns {query is Place | Voxel} */
export const isPatch = (query) => query !== null && typeof query === "object";

/** Of a cell, in the input's pixels. @param {SentTokens} grid @param {number} axis @param {number} cell */
export const middleOf = ({ origin, pitch }, axis, cell) => origin[axis] + (cell + 0.5) * pitch[axis];

export class Tokens {
  /** @param {SentTokens} sent @param {Scene} scene @param {SentTokens} finest  On which a voxel counts. */
  constructor(sent, scene, finest = sent) {
    this.sent = sent;
    this.scene = scene;
    this.finest = finest;
    this.rows = sent.shape[sent.shape.length - 2];
    this.cols = sent.shape[sent.shape.length - 1];
    this.patches = sent.shape.reduce((product, cells) => product * cells);
    this.name = sent.name;
    const [left, top, right, bottom] = sent.box;
    const [width, height] = scene.size;
    /** The share of the grid's width and height that is on the picture. Its last cells may reach past the edge. */
    this.shown = {
      across: Math.min(1, (scene.seen[2] / width - left) / (right - left)),
      down: Math.min(1, (scene.seen[3] / height - top) / (bottom - top)),
    };
    /** Width over height, of that part. */
    this.aspect = (width * (right - left) * this.shown.across) / (height * (bottom - top) * this.shown.down);
  }

  /**
   * In the very steps of Trace.cell_of, so that a place on an edge is in the same cell here and in an export.
   * @param {Query} query @returns {number[] | null}
   */
  cellOf(query) {
    if (!isPatch(query)) return null;
    if (Array.isArray(query)) return query.map((at, axis) => this.along(axis, middleOf(this.finest, axis, at)));
    const [left, top, right, bottom] = this.scene.seen;
    const [height, width] = this.scene.filled;
    const inInput = [(query.y - top) / ((bottom - top) / height), (query.x - left) / ((right - left) / width)];
    const [row, col] = inInput.map((at, axis) => Math.floor((at - this.sent.origin[axis]) / this.sent.pitch[axis]));
    const isOnGrid = row >= 0 && row < this.rows && col >= 0 && col < this.cols;
    return isOnGrid && query.x < right && query.y < bottom ? [row, col] : null;
  }

  /** The cell that holds a place in the input, or the nearest. @param {number} axis @param {number} at */
  along(axis, at) {
    const { origin, pitch, shape } = this.sent;
    return Math.max(0, Math.min(shape[axis] - 1, Math.floor((at - origin[axis]) / pitch[axis])));
  }

  /** How much of each column, and of each row, lies inside a box of the picture. @param {Box} box */
  covered(box) {
    return [this.cols, this.rows].map((cells, axis) => {
      const [start, end] = [this.sent.box[axis], this.sent.box[axis + 2]];
      const inCells = (/** @type {number} */ at) => (cells * (at / this.scene.size[axis] - start)) / (end - start);
      const [from, to] = [inCells(box[axis]), inCells(box[axis + 2])];
      return Array.from({ length: cells }, (_, cell) => Math.max(0, Math.min(to, cell + 1) - Math.max(from, cell)));
    });
  }

  /** -1 where it is none of these tokens. @param {Query} query */
  indexOf(query) {
    if (typeof query === "string") {
      const extra = this.sent.extras.indexOf(query);
      return extra < 0 ? -1 : this.patches + extra;
    }
    const cell = this.cellOf(query);
    return cell ? cell.reduce((index, at, axis) => index * this.sent.shape[axis] + at) : -1;
  }
}
