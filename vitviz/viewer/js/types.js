// What Python sends (payload.py), and what it is told (selection.py).

/**
 * @typedef {{x: number, y: number}} Place  In the picture's pixels.
 * @typedef {[number, number]} Cell  Row and column.
 * @typedef {null | string | Cell | Place} Query  The readout, an extra token, or a patch.
 * @typedef {number | null} Head  Null is the layer's mean.
 * @typedef {[number, number, number, number]} Box  Left, top, right, bottom.
 * @typedef {[number, number]} Span  Where an array starts and ends in the body.
 *
 * @typedef {{smooth: boolean, opacity: number, cmap: string, scale: string, log: boolean,
 *            clip: boolean, outline: boolean}} Display
 * @typedef {{layer: number, head: Head, query: Query, direction: string, cross: boolean,
 *            cross_query: number | null, display: Display, starred: [number, Head][]}} Selection
 * @typedef {(change: Partial<Selection>) => void} Select
 *
 * @typedef {{size: [number, number], seen: Box, filled: [number, number]}} Scene  As in core/grid.py.
 * @typedef {{name: string, shape: Cell, pitch: number[], origin: number[], box: Box, extras: string[]}} SentTokens
 *   Its name is that of the whole grid, blank cells and all. Its box is in fractions of the picture.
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
 * @property {(Span | null)[]} rows  [head, patch], for each of the header's rows.
 * @property {(Span | null)[]} matrices  [window, query slot, key slot], for each head.
 * @property {number[][]} stats  Distance, entropy and share on extra tokens, for each head.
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
 */

/**
 * @typedef {object} Header
 * @property {string} id  Equal for equal payloads.
 * @property {string} trace  Equal for payloads of one trace.
 * @property {string} name
 * @property {string} readout
 * @property {Scene} scene
 * @property {Selection} selection
 * @property {SentLayer[]} layers
 * @property {SentCrossLayer[]} crossLayers
 * @property {string} crossName
 * @property {CrossChoice[]} crossChoices
 * @property {{query: Query, direction: string}[]} rows  Those whose maps were sent for every head.
 * @property {boolean} complete  Whether every head's matrix was sent.
 * @property {string} convention
 * @property {number} length  Of the body's arrays. The photo follows them.
 * @property {Record<string, number[]>} colours
 * @property {Record<"gain" | "decades" | "smoothSide" | "mass" | "flattenedBy" | "hollow", number>} constants
 */

export {};
