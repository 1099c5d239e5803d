// What Python sends (payload.py, side.py), and what it is told (selection.py).

/**
 * @typedef {{x: number, y: number}} Place  In the picture's pixels.
 * @typedef {[number, number]} Cell  Row and column.
 * @typedef {number[]} Voxel  Slice, row and column on the finest grid of a clip or a volume.
 * @typedef {null | string | Place | Voxel} Query  The readout, an extra token, or the patch at a place.
 * @typedef {number | null} Head  Null is the layer's mean.
 * @typedef {[number, number, number, number]} Box  Left, top, right, bottom.
 * @typedef {[number, number]} Span  Where an array starts and ends in the body.
 *
 * @typedef {{smooth: boolean, opacity: number, cmap: string | string[] | null, scale: string, log: boolean,
 *            vmin: number | null, vmax: number | null, clip: boolean, grey: boolean, outline: boolean}} Display
 * @typedef {{query: Query, direction: string, weighted: boolean}} Row
 * @typedef {Row & {wants_readout: boolean, display: Display, order: string, region: Box | null, linked: boolean,
 *            layer: number, head: Head, cross: boolean, cross_query: number | null,
 *            starred: [number, Head][], similar: boolean, after: number | null,
 *            cut: string | null, slice: number | null}} Selection
 * @typedef {(change: Partial<Selection>) => void} Select
 * @typedef {(key: string, value: unknown) => void} Send  To Python.
 *
 * @typedef {{size: [number, number], seen: Box, filled: number[]}} Scene  As in core/grid.py.
 * @typedef {{name: string, place: string, shape: number[], pitch: number[], origin: number[], box: Box,
 *            extras: string[]}} SentTokens
 *   Its name is that of the whole grid, blank cells and all. Its box is in fractions of the picture.
 * @typedef {{norms: Span, totals: Span}} ValueFactors  [head, key slot] and [head, query slot], as in sent.py.
 * @typedef {{name: string, through: number, axes: number[], flips: boolean[], extent: number[], sides: string,
 *            numbers: number[], photos: Span[]}} SentCut  As in core/cuts.py, with each of the input's slices.
 * @typedef {{isClip: boolean, finest: SentTokens, cuts: SentCut[]}} Stack
 * @typedef {{query: number, name: string, sure: boolean, box: Box | null}} CrossChoice
 */

/**
 * @typedef {object} SentLayer
 * @property {number} heads
 * @property {SentTokens} queries
 * @property {SentTokens} keys
 * @property {number} windows
 * @property {Span} querySlots  [window, slot]: a token, or -1.
 * @property {Span} keySlots
 * @property {Span | null} visible  [window, query slot, key slot]
 * @property {(Span | null)[]} rows  [head, patch], for each of the side's rows.
 * @property {(Span | null)[]} matrices  [window, query slot, key slot], for each head.
 * @property {ValueFactors | null} values
 * @property {number[][]} stats  Distance, entropy, share on extra tokens, and those of `own_axes`, for each head.
 * @property {number} uniform
 * @property {number[]} sinks
 * @property {number[]} off
 */

/**
 * @typedef {object} SentCrossLayer
 * @property {number} heads
 * @property {SentTokens} keys
 * @property {number[]} queries  Those that were sent.
 * @property {Span[]} matrices  [query, patch], for each head.
 * @property {ValueFactors | null} values
 */

/**
 * @typedef {object} Side
 * @property {string} trace  Equal for payloads of one trace.
 * @property {string} model
 * @property {string} readout
 * @property {Scene} scene
 * @property {Span | null} photo
 * @property {Stack | null} stack  In place of the photo.
 * @property {boolean} isSpectrogram
 * @property {Place | Voxel} centre
 * @property {Selection} selection
 * @property {Partial<Selection>} madeFor  What else would have been sent for another selection.
 * @property {boolean} complete  Whether every head's matrix was sent.
 * @property {boolean} hasFeatures
 * @property {boolean} hasValues
 * @property {Row[]} rows  Those whose maps were sent for every head.
 * @property {SentLayer[]} layers
 * @property {string} convention
 * @property {SentCrossLayer[]} crossLayers
 * @property {string} crossName
 * @property {CrossChoice[]} crossChoices
 */

/**
 * @typedef {object} Header
 * @property {string} id  Equal for equal payloads.
 * @property {string} picture
 * @property {Side[]} sides  None in the payload of similar.py, which cosines.js describes.
 * @property {{agreeing: string[][], changes: number[][] | null} | null} pair
 *   The places of the grids that agree; and each head's change, if the heads correspond.
 * @property {string[]} ownFields  Those of a selection that belong to one model.
 * @property {{cmap: Display["cmap"], plain: Span, signed: Span}[]} colours
 * @property {Record<"gain" | "decades" | "dimmed" | "ring" | "mass" | "hollow", number>} constants
 * @property {[string, string] | null} page  What stands around the payload in a saved file.
 */

export {};
