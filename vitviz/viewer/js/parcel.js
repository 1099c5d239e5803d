// The bytes that Python packed (body.py), and the same bytes as a file that needs no server.

import { Weights } from "./weights.js";
import { same } from "./words.js";

/** @import {Display, Header, Selection, Span} from "./types.js" */
/** @import {Tokens} from "./tokens.js" */

/** @param {Uint8Array} bytes @returns {[Header, Uint8Array]} */
export function unframed(bytes) {
  const length = new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(4, 4 + length))), bytes.subarray(4 + length)];
}

export class Parcel {
  /** @param {Header} header @param {Uint8Array} body */
  constructor(header, body) {
    this.header = header;
    this.constants = header.constants;
    this.numbers = new Int16Array(body.slice().buffer);
    this.valueOfHalf = Float32Array.from({ length: 0x8000 }, (_, bits) => {
      const exponent = bits >> 10;
      const fraction = (bits & 1023) / 1024;
      return (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14) / header.constants.gain;
    });
    const table = (/** @type {Span} */ span) => new Uint32Array(this.array(span).slice().buffer);
    this.tables = header.colours.map(({ cmap, plain, signed }) => ({
      cmap,
      plain: table(plain),
      signed: table(signed),
    }));
    const names = header.sides.map((side) => side.model);
    const apart = names[0] === names[1] ? names.map((name, at) => `${name} (${at + 1})`) : names;
    this.models = header.sides.map((side, at) => new Weights(this, side, apart[at]));
  }

  /** @param {Span} span */
  array(span) {
    return this.numbers.subarray(...span);
  }

  /** One row of a table of weights. @param {Span} span @param {number} row @param {number} length */
  row(span, row, length) {
    const values = new Float32Array(length);
    const start = span[0] + row * length;
    for (let at = 0; at < length; at++) values[at] = this.valueOfHalf[this.numbers[start + at]];
    return values;
  }

  /** 256 pixels, the more opaque the further from nothing. @param {Display} display @param {boolean} signed */
  colours({ cmap }, signed) {
    const tables = this.tables.find((one) => same(one.cmap, cmap)) ?? this.tables[0];
    return signed ? tables.signed : tables.plain;
  }

  /** Whether the cells of two models' grids lie at the same places. @param {Tokens} first @param {Tokens} second */
  agree(first, second) {
    return this.header.pair?.agreeing.some((pair) => same(pair, [first.sent.place, second.sent.place])) ?? false;
  }

  /** Whether Python would send the same for these. @param {Selection[]} selections */
  suits(selections) {
    return this.header.sides.every(({ madeFor }, at) => same(selections[at], { ...selections[at], ...madeFor }));
  }

  /** Downloads an explorer that opens on these. @param {Selection[]} selections */
  save(selections) {
    const [before, after] = this.header.page ?? [];
    const sides = this.header.sides.map((side, at) => ({ ...side, selection: selections[at] }));
    const text = new TextEncoder().encode(JSON.stringify({ ...this.header, sides, page: null }));
    const reader = new FileReader();
    reader.onload = () => {
      const url = /** @type {string} */ (reader.result);
      const file = new Blob([`${before}`, url.slice(url.indexOf(",") + 1), `${after}`], { type: "text/html" });
      const href = URL.createObjectURL(file);
      Object.assign(document.createElement("a"), { href, download: "heads.html" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    reader.readAsDataURL(new Blob([Uint32Array.of(text.length), text, this.numbers]));
  }
}
