// Where each layer stands from left to right, in the thumbnails and in the plot below them.

/** @import {AnyLayer} from "./weights.js" */

const MOST_LINES = 16; // of heads; a layer with more gets several lanes
const STAGE_GAP = 0.3; // of a lane

/** Lengths are in lanes, of which each is one thumbnail wide. @param {AnyLayer[]} columns */
export function lanesOf(columns) {
  const most = Math.max(...columns.map((layer) => layer.heads));
  const lines = Math.ceil(most / Math.ceil(most / MOST_LINES));
  /** @type {{name: string, start: number, end: number}[]} */
  const stages = [];
  const layers = columns.map((layer) => {
    let stage = stages.at(-1);
    if (stage?.name !== layer.stage) {
      const start = stage ? stage.end + STAGE_GAP : 0;
      stages.push((stage = { name: layer.stage, start, end: start }));
    }
    const start = stage.end;
    stage.end += Math.ceil(layer.heads / lines);
    return { start, end: stage.end };
  });
  return { lines, stages, layers, width: stages[stages.length - 1].end };
}
