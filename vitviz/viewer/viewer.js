// The explorer. Python computes the weights, statistics and colours (payload.py); this picks rows,
// scales and draws them, and reports the selection (selection.py).

/**
 * @typedef {null | string | [number, number]} Query  The readout, an extra token, or a patch.
 * @typedef {{smooth: boolean, opacity: number, cmap: string, scale: string, log: boolean,
 *            clip: boolean, outline: boolean}} Display
 * @typedef {{layer: number, head: number | null, query: Query, direction: string, display: Display,
 *            starred: [number, number | null][]}} Selection
 * @typedef {{values: Float32Array, max: number, maxWithoutSinks: number}} HeadMap
 * @typedef {{top: number, log: boolean}} Scale
 */

const MARKUP = `
<div class="panes">
  <div class="pane">
    <div class="line">
      <select class="query" aria-label="Query" title="The query: the token whose attention is shown"></select>
      <select class="direction" aria-label="Direction">
        <option value="from">looks at</option><option value="to">is looked at by</option>
      </select>
      <button class="release" title="Escape"></button>
      <details class="display last"><summary>Display</summary><form>
        <label>Smooth between patches <input type="checkbox" name="smooth"></label>
        <label>Opacity <input type="range" name="opacity" min="0" max="1" step="0.05"></label>
        <label>Colour map <select name="cmap"></select></label>
        <label>Scale <select name="scale">
          <option value="each">each head its own</option><option value="shared">shared by all heads</option>
        </select></label>
        <label>Log scale <input type="checkbox" name="log"></label>
        <label title="A few patches that most queries attend to">Clip sink patches <input type="checkbox" name="clip"></label>
        <label title="The fewest patches that hold 60% of the map, as in DINO">
          Outline 60% of the attention <input type="checkbox" name="outline"></label>
      </form></details>
    </div>
    <div class="frame"><div class="stage"><img><canvas class="map"></canvas><div class="tip" hidden></div></div></div>
    <div><canvas class="bar" width="256" height="1"></canvas><div class="ticks faint"></div>
      <div class="scale-name faint"></div></div>
    <div class="line notice"><span role="status"></span><button class="clip"></button></div>
  </div>
  <div class="pane">
    <div class="line">
      <span class="title"></span>
      <button class="star last" title="Starred heads can be exported as one figure"></button>
    </div>
    <div class="stats faint" title="Means over all patches as queries. Distance: how far the head looks.
Entropy: how spread out it is. Extra tokens: those that are not patches, such as CLS."></div>
    <div class="thumbs"><canvas tabindex="0" aria-label="Every head, by layer. Arrow keys move the selection."></canvas></div>
    <div class="depth-name faint"></div>
    <svg class="depth"></svg>
  </div>
</div>`;

const LABELS = { left: 38, top: 18 }; // room for the thumbnails' labels, in CSS pixels
const QUERY_COLOUR = "#00e5ff";
const REPORT_DELAY = 120; // ms: a held arrow key is one report

/** The weights of one picture, as Python packed them. */
class Weights {
  /** @param {any} header @param {Uint8Array} body */
  constructor(header, body) {
    this.header = header;
    this.rows = /** @type {number} */ (header.grid[0]);
    this.cols = /** @type {number} */ (header.grid[1]);
    this.patches = this.rows * this.cols;
    this.tokens = this.patches + header.extras.length;
    /** @type {{layer: number, head: number | null}[]} */
    this.slots = header.heads.flatMap((/** @type {number} */ count, /** @type {number} */ layer) =>
      [...Array(count).keys(), null].map((head) => ({ layer, head })),
    );
    this.rowKeys = header.rows.map((/** @type {unknown} */ key) => JSON.stringify(key));
    this.matrixStart = header.rows.length * this.slots.length * this.tokens;
    const bytes = 2 * (this.matrixStart + header.matrices.length * this.tokens ** 2);
    this.halves = new Uint16Array(body.slice(0, bytes).buffer);
    this.photo = new Blob([body.slice(bytes)], { type: "image/jpeg" });
    this.valueOfHalf = Float32Array.from({ length: 0x8000 }, (_, bits) => {
      const exponent = bits >> 10,
        fraction = (bits & 1023) / 1024;
      return (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14) / header.constants.gain;
    });
  }

  /** @param {number} layer @param {number | null} head */
  slot(layer, head) {
    return this.slots.findIndex((one) => one.layer === layer && one.head === head);
  }

  /** @param {number} slot @param {Query} query @param {string} direction @returns {HeadMap | null} */
  map(slot, query, direction) {
    const { tokens, patches, header } = this;
    const row = this.rowKeys.indexOf(JSON.stringify([query, direction])),
      matrix = header.matrices.indexOf(slot);
    let start = (row * this.slots.length + slot) * tokens,
      stride = 1;
    if (row < 0) {
      if (matrix < 0 || query === null) return null;
      const token =
        typeof query === "string" ? patches + header.extras.indexOf(query) : query[0] * this.cols + query[1];
      start = this.matrixStart + matrix * tokens ** 2 + (direction === "from" ? token * tokens : token);
      stride = direction === "from" ? 1 : tokens;
    }
    const sinks = direction === "from" ? header.sinks[this.slots[slot].layer] : [];
    const values = new Float32Array(patches);
    let max = 0,
      maxWithoutSinks = 0;
    for (let patch = 0; patch < patches; patch++) {
      const value = (values[patch] = this.valueOfHalf[this.halves[start + patch * stride]]);
      if (value > max) max = value;
      if (value > maxWithoutSinks && !sinks.includes(patch)) maxWithoutSinks = value;
    }
    return { values, max, maxWithoutSinks };
  }
}

/** Where each value lies along the colour bar. @param {Float32Array} values @param {Scale} scale @param {number} decades */
function fractions(values, { top, log }, decades) {
  const result = new Float32Array(values.length);
  for (let at = 0; at < values.length; at++) {
    const share = values[at] / (top || 1);
    result[at] = Math.min(1, Math.max(0, log ? 1 + Math.log10(share) / decades : share));
  }
  return result;
}

/** Bilinear, between patch centres. @param {Float32Array} values @param {number} cols @param {number} factor */
function upsampled(values, cols, factor) {
  const rows = values.length / cols,
    result = new Float32Array(values.length * factor ** 2);
  const place = (/** @type {number} */ pixel, /** @type {number} */ cells) =>
    Math.min(cells - 1, Math.max(0, (pixel + 0.5) / factor - 0.5));
  for (let y = 0, at = 0; y < rows * factor; y++) {
    const row = place(y, rows),
      above = Math.floor(row) * cols,
      below = Math.ceil(row) * cols,
      down = row % 1;
    for (let x = 0; x < cols * factor; x++) {
      const col = place(x, cols),
        left = Math.floor(col),
        right = Math.ceil(col),
        across = col - left;
      result[at++] =
        (1 - down) * ((1 - across) * values[above + left] + across * values[above + right]) +
        down * ((1 - across) * values[below + left] + across * values[below + right]);
    }
  }
  return result;
}

/** @param {ImageData} image @param {Float32Array} shares @param {number[]} colours @param {number} start  A pixel. */
function paint(image, shares, colours, start = 0) {
  const { data } = image;
  for (let at = 0, byte = 4 * start; at < shares.length; at++, byte += 4) {
    const colour = 3 * Math.round(255 * shares[at]);
    data[byte] = colours[colour];
    data[byte + 1] = colours[colour + 1];
    data[byte + 2] = colours[colour + 2];
    data[byte + 3] = 255;
  }
}

/** The fewest patches that hold `mass` of the total. @param {Float32Array} values @param {number} mass */
function massMask(values, mass) {
  const mask = new Uint8Array(values.length);
  let left = mass * values.reduce((sum, value) => sum + value, 0);
  for (const patch of [...values.keys()].sort((a, b) => values[b] - values[a])) {
    if (left <= 0) break;
    mask[patch] = 1;
    left -= values[patch];
  }
  return mask;
}

/** A cleared context that takes CSS pixels and is sharp on any screen. @param {HTMLCanvasElement} canvas */
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(pixels[0] / width, pixels[1] / height);
  return { context, width, height };
}

/** @param {number} value */
const short = (value, digits = 2) =>
  value && value < 1e-4 ? value.toExponential(digits - 1) : `${+value.toPrecision(digits)}`;
/** @param {unknown} a @param {unknown} b */
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
/** @param {{layer: number, head: number | null}} slot */
const slotName = ({ layer, head }) => `Layer ${layer}, ${head === null ? "mean of heads" : `head ${head}`}`;

class Viewer {
  /** @param {ParentNode} parent */
  constructor(parent) {
    this.root = Object.assign(document.createElement("div"), { className: "viewer", innerHTML: MARKUP });
    parent.append(this.root);
    this.weights = /** @type {Weights} */ (/** @type {unknown} */ (null));
    this.selection = /** @type {Selection} */ ({});
    /** @type {[number, number] | null} The patch under the pointer. */
    this.pointed = null;
    /** With Shift held, the pointer reads weights and leaves the query alone. */
    this.reading = false;
    /** @type {((key: string, value: unknown) => void) | undefined} Absent where there is no server. */
    this.send = undefined;
    this.frame = this.timer = 0;
    this.cell = { width: 1, height: 1 };
    this.scratch = [new OffscreenCanvas(1, 1), new OffscreenCanvas(1, 1)];
    this.ended = new AbortController();
    this.resizes = new ResizeObserver(() => this.redraw());
    this.resizes.observe(this.part(".panes"));
    this.listen();
  }

  /** @param {string} selector @returns {any} */
  part(selector) {
    return this.root.querySelector(selector);
  }

  /** @param {Uint8Array} bytes */
  receive(bytes) {
    const length = new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(bytes.subarray(4, 4 + length)));
    if (header.id !== this.weights?.header.id) {
      if (!header.grid) return this.report(); // Python left the weights out, believing that they are here
      const isNew = header.trace !== this.weights?.header.trace;
      this.weights = new Weights(header, bytes.subarray(4 + length));
      if (isNew) this.start();
    }
    this.redraw();
  }

  start() {
    const { header, photo } = this.weights,
      image = this.part("img");
    this.selection = header.selection;
    this.pointed = null;
    URL.revokeObjectURL(image.src);
    Object.assign(image, { src: URL.createObjectURL(photo), alt: header.name });
    this.root.style.setProperty("--shape", `${header.shape[0] / header.shape[1]}`);
    this.part("[name=cmap]").replaceChildren(...Object.keys(header.colours).map((name) => new Option(name)));
    this.part(".release").textContent = `Back to ${header.readout}`;
    this.part(".depth-name").textContent =
      `Mean distance (px), ${header.convention}. Dashed: uniform. Hollow: mostly on extra tokens.`;
    this.plotDepth();
    this.showSelection();
  }

  end() {
    this.ended.abort();
    this.resizes.disconnect();
    clearTimeout(this.timer);
    URL.revokeObjectURL(this.part("img").src);
    this.root.remove();
  }

  /** @param {Partial<Selection>} change */
  select(change) {
    Object.assign(this.selection, change);
    this.showSelection();
    this.redraw();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.report(), REPORT_DELAY);
  }

  report() {
    clearTimeout(this.timer);
    this.timer = 0;
    const held = this.weights && { selection: this.selection, has: this.weights.header.id };
    this.send?.("report", { ...held, at: Date.now() });
  }

  listen() {
    const stage = this.part(".stage"),
      thumbs = this.part(".thumbs canvas"),
      menu = this.part(".display");
    const { signal } = this.ended;
    stage.onpointermove = stage.onpointerdown = (/** @type {PointerEvent} */ event) => this.point(event);
    stage.onpointerleave = stage.onpointercancel = () => this.point(null);
    stage.onpointerup = (/** @type {PointerEvent} */ event) => {
      this.point(event);
      if (this.pointed && !event.button)
        this.select({ query: same(this.pointed, this.selection.query) ? null : this.pointed });
    };
    thumbs.onpointermove = (/** @type {MouseEvent} */ event) => {
      const slot = this.slotAt(event);
      thumbs.title = slot ? slotName(slot) : "";
    };
    thumbs.onclick = (/** @type {MouseEvent} */ event) => this.select(this.slotAt(event) ?? {});
    this.part(".query").onchange = (/** @type {any} */ event) => this.select({ query: JSON.parse(event.target.value) });
    this.part(".direction").onchange = (/** @type {any} */ event) => this.select({ direction: event.target.value });
    this.part(".release").onclick = () => this.select({ query: null });
    this.part(".star").onclick = () => {
      const { layer, head, starred } = this.selection,
        others = starred.filter((one) => !same(one, [layer, head]));
      this.select({ starred: others.length < starred.length ? others : [...others.slice(-63), [layer, head]] });
    };
    this.part(".clip").onclick = () =>
      this.select({ display: { ...this.selection.display, clip: !this.selection.display.clip } });
    menu.oninput = (/** @type {any} */ { target }) => {
      const value =
        target.type === "checkbox" ? target.checked : target.type === "range" ? +target.value : target.value;
      this.select({ display: { ...this.selection.display, [target.name]: value } });
    };
    // The next click may be on Export, which must see this selection.
    this.root.onpointerleave = () => this.timer && this.report();
    document.addEventListener("pointerdown", (event) => (menu.open &&= event.composedPath().includes(menu)), {
      signal,
    });
    document.addEventListener("keydown", (event) => this.press(event), { signal });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw(), { signal });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const target = /** @type {Element} */ (event.composedPath()[0]),
      inside = this.root.contains(target);
    const elsewhere = !inside && target.closest("input, textarea, select, [role], [data-baseweb]");
    if (!this.weights || elsewhere || event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key === "Escape") {
      this.pointed = null;
      if (this.part(".display").open) this.part(".display").open = false;
      else this.select({ query: null });
      return;
    }
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step || target.matches("input") || (target.matches("select") && step[1])) return;
    event.preventDefault();
    const { heads } = this.weights.header;
    const layer = Math.min(heads.length - 1, Math.max(0, this.selection.layer + step[0]));
    const head = Math.min(heads[layer] - 1, (this.selection.head ?? -1) + step[1]);
    this.select({ layer, head: head < 0 ? null : head });
  }

  /** @param {PointerEvent | null} event */
  point(event) {
    if (!this.weights) return;
    const {
        rows,
        cols,
        header: { box },
      } = this.weights,
      stage = this.part(".stage").getBoundingClientRect();
    this.pointed = null;
    if (event) {
      const x = (event.clientX - stage.left) / stage.width,
        y = (event.clientY - stage.top) / stage.height;
      const row = Math.floor((rows * (y - box[1])) / (box[3] - box[1])),
        col = Math.floor((cols * (x - box[0])) / (box[2] - box[0]));
      if (row >= 0 && row < rows && col >= 0 && col < cols) this.pointed = [row, col];
      this.reading = event.shiftKey;
      const translate = `${x > 0.6 ? "calc(-100% - 14px)" : "14px"} ${y > 0.85 ? "-34px" : "16px"}`;
      Object.assign(this.part(".tip").style, { left: `${100 * x}%`, top: `${100 * y}%`, translate });
    }
    this.redraw();
  }

  /** @param {MouseEvent} event */
  slotAt({ offsetX, offsetY }) {
    const layer = Math.floor((offsetX - LABELS.left) / this.cell.width),
      row = Math.floor((offsetY - LABELS.top) / this.cell.height);
    return this.weights.slots[this.weights.slot(layer, row ? row - 1 : null)];
  }

  showSelection() {
    const { header } = this.weights,
      { layer, head, query, direction, display, starred } = this.selection;
    const queries = [
      null,
      ...header.extras.filter((/** @type {string} */ name) => name !== header.readout || name === query),
    ];
    if (Array.isArray(query)) queries.push(query);
    this.part(".query").replaceChildren(
      ...queries.map((one) => new Option(this.queryName(one), JSON.stringify(one), false, same(one, query))),
    );
    this.part(".direction").value = direction;
    this.part(".release").hidden = query === null;
    for (const [name, value] of Object.entries(display)) {
      this.part(`[name=${name}]`)[typeof value === "boolean" ? "checked" : "value"] = value;
    }
    const isOff = header.off.some((/** @type {unknown} */ one) => same(one, [layer, head]));
    this.part(".title").textContent = slotName(this.selection) + (isOff ? " (off)" : "");
    const slot = this.weights.slot(layer, head),
      [distance, entropy, extra] = header.stats[slot];
    this.part(".stats").textContent =
      `Distance ${distance.toFixed(1)} px · entropy ${entropy.toFixed(2)} nats · ` +
      `${(100 * extra).toFixed(0)}% on extra tokens${header.off.length ? ` · ${header.off.length} switched off` : ""}`;
    const isStarred = starred.some((one) => same(one, [layer, head]));
    Object.assign(this.part(".star"), { textContent: isStarred ? "★ Starred" : "☆ Star", ariaPressed: `${isStarred}` });
    for (const dot of this.root.querySelectorAll("circle"))
      dot.classList.toggle("selected", dot.dataset.slot === `${slot}`);
  }

  /** @param {Query} query */
  queryName(query) {
    return Array.isArray(query) ? `patch (${query[0]}, ${query[1]})` : (query ?? this.weights.header.readout);
  }

  plotDepth() {
    const { header, slots } = this.weights,
      plot = this.part(".depth");
    const top = 1.04 * Math.max(header.uniform, ...header.stats.map((/** @type {number[]} */ one) => one[0])) || 1;
    const y = (/** @type {number} */ distance) => `${100 * (1 - distance / top)}%`;
    const add = (/** @type {string} */ tag, /** @type {object} */ attributes, text = "", parent = plot) => {
      const element = document.createElementNS(plot.namespaceURI, tag);
      for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
      element.textContent = text;
      return parent.appendChild(element);
    };
    plot.replaceChildren();
    const power = 10 ** Math.floor(Math.log10(top / 2)),
      step = power * ([1, 2, 5].find((n) => top / (n * power) < 4) ?? 10);
    for (let distance = 0; distance <= top; distance += step) {
      add("line", { x2: "100%", y1: y(distance), y2: y(distance) });
      add("text", { x: -6, y: y(distance), dy: 4, "text-anchor": "end" }, short(distance, 3));
    }
    add("line", { x2: "100%", y1: y(header.uniform), y2: y(header.uniform), class: "uniform" });
    slots.forEach(({ layer, head }, slot) => {
      if (head === null) {
        const place = {
          x: `${(100 * (layer + 0.5)) / header.heads.length}%`,
          y: "100%",
          dy: 13,
          "text-anchor": "middle",
        };
        if (header.heads.length <= 16 || layer % 2 === 0) add("text", place, `${layer}`);
        return;
      }
      const [distance, , extra] = header.stats[slot],
        x = layer + 0.2 + (0.6 * (head + 0.5)) / header.heads[layer];
      const look = { r: header.heads.length > 16 ? 2.3 : 3.2, class: extra > header.constants.hollow ? "hollow" : "" };
      const dot = add("circle", {
        cx: `${(100 * x) / header.heads.length}%`,
        cy: y(distance),
        "data-slot": slot,
        ...look,
      });
      add("title", {}, `${slotName({ layer, head })}: ${distance.toFixed(1)} px`, dot);
      dot.onclick = () => this.select({ layer, head });
    });
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      if (this.weights && this.root.isConnected) this.draw();
    });
  }

  draw() {
    const { weights } = this,
      { layer, head, query: pinned, direction, display } = this.selection;
    const slot = weights.slot(layer, head);
    const follows = this.pointed && !this.reading && !Array.isArray(pinned) && weights.header.matrices.includes(slot);
    const query = follows ? this.pointed : pinned;
    // Where only one head's matrix is here, the thumbnails stay with the pinned query.
    const maps = weights.slots.map((_, one) => weights.map(one, weights.header.complete ? query : pinned, direction));
    const topOf = (/** @type {HeadMap | null} */ map) => (map ? (display.clip ? map.maxWithoutSinks : map.max) : 0);
    const sharedTop = Math.max(...maps.map(topOf));
    const scaleOf = (/** @type {HeadMap | null} */ map) => ({
      top: display.scale === "shared" ? sharedTop : topOf(map),
      log: display.log,
    });
    const map = weights.map(slot, query, direction);
    this.drawStage(map, scaleOf(map), query);
    this.drawThumbs(maps, scaleOf);
    this.drawWords(map, scaleOf(map), query);
  }

  /** @param {number} which @param {ImageData} image */
  asCanvas(which, image) {
    const canvas = this.scratch[which];
    if (canvas.width !== image.width || canvas.height !== image.height)
      Object.assign(canvas, { width: image.width, height: image.height });
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    return canvas;
  }

  /** @param {HeadMap | null} map @param {Scale} scale @param {Query} query */
  drawStage(map, scale, query) {
    const {
        rows,
        cols,
        header: { box, colours, constants },
      } = this.weights,
      { display } = this.selection;
    const { context, width, height } = surface(this.part(".map"));
    const across = (width * (box[2] - box[0])) / cols,
      down = (height * (box[3] - box[1])) / rows;
    context.translate(width * box[0], height * box[1]);
    if (map) {
      const factor = display.smooth ? Math.max(4, Math.floor(constants.smoothSide / Math.max(rows, cols))) : 1;
      const image = new ImageData(cols * factor, rows * factor);
      paint(image, upsampled(fractions(map.values, scale, constants.decades), cols, factor), colours[display.cmap]);
      Object.assign(context, { globalAlpha: display.opacity, imageSmoothingEnabled: display.smooth });
      context.drawImage(this.asCanvas(0, image), 0, 0, across * cols, down * rows);
      context.globalAlpha = 1;
    }
    if (map && display.outline) {
      const mask = massMask(map.values, constants.mass);
      const held = (/** @type {number} */ row, /** @type {number} */ col) =>
        (col >= 0 && col < cols && mask[row * cols + col]) || 0;
      for (let row = 0; row <= rows; row++) {
        for (let col = 0; col <= cols; col++) {
          if (held(row, col) !== held(row - 1, col)) context.rect(col * across, row * down, across, 0.01);
          if (held(row, col) !== held(row, col - 1)) context.rect(col * across, row * down, 0.01, down);
        }
      }
      Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke();
    }
    if (Array.isArray(query)) {
      Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2 }).strokeRect(
        query[1] * across,
        query[0] * down,
        across,
        down,
      );
    }
  }

  /** @param {(HeadMap | null)[]} maps @param {(map: HeadMap) => Scale} scaleOf */
  drawThumbs(maps, scaleOf) {
    const { rows, cols, slots, header } = this.weights,
      { display, starred } = this.selection;
    const lines = Math.max(...header.heads) + 1,
      depth = header.heads.length,
      frame = this.part(".thumbs");
    const [left, top, right, bottom] = header.box,
      seen = (header.shape[0] * (right - left)) / (header.shape[1] * (bottom - top));
    const shape = Math.min(2, Math.max(0.5, seen)),
      lane = (frame.clientWidth - LABELS.left) / depth,
      gap = lane > 28 ? 3 : 1;
    frame.style.maxHeight = `${LABELS.top + lines * ((lane - gap) / shape + gap)}px`; // few heads leave more room for the plot
    const { context, height } = surface(this.part(".thumbs canvas"));
    const cell = (this.cell = { width: lane, height: (height - LABELS.top) / lines });
    const down = cell.height - gap,
      across = down * shape;
    const corner = (/** @type {number} */ layer, /** @type {number | null} */ head) => [
      LABELS.left + (layer + 0.5) * cell.width - across / 2,
      LABELS.top + ((head ?? -1) + 1.5) * cell.height - down / 2,
    ];
    const strip = new ImageData(cols, rows * slots.length);
    maps.forEach(
      (map, slot) =>
        map &&
        paint(
          strip,
          fractions(map.values, scaleOf(map), header.constants.decades),
          header.colours[display.cmap],
          slot * rows * cols,
        ),
    );
    const source = this.asCanvas(1, strip),
      ink = getComputedStyle(this.part(".stats")).color;
    Object.assign(context, { imageSmoothingEnabled: across * devicePixelRatio < cols, fillStyle: "#8883" });
    slots.forEach(({ layer, head }, slot) => {
      const [x, y] = corner(layer, head);
      if (maps[slot]) context.drawImage(source, 0, slot * rows, cols, rows, x, y, across, down);
      else context.fillRect(x, y, across, down);
    });
    Object.assign(context, {
      font: `11px ${getComputedStyle(this.root).fontFamily}`,
      fillStyle: ink,
      textBaseline: "middle",
      textAlign: "center",
    });
    for (let layer = 0; layer < depth; layer += cell.width < 15 ? 2 : 1)
      context.fillText(`${layer}`, corner(layer, 0)[0] + across / 2, 8);
    context.textAlign = "right";
    context.fillText("layer", LABELS.left - 6, 8);
    for (let line = 0; line < lines; line += cell.height < 12 ? 2 : 1) {
      context.fillText(
        ["mean", "head 0"][line] ?? `${line - 1}`,
        LABELS.left - 4,
        LABELS.top + (line + 0.5) * cell.height,
      );
    }
    Object.assign(context, { fillStyle: QUERY_COLOUR, textAlign: "left", shadowColor: "#000", shadowBlur: 3 });
    for (const [mark, heads] of [
      ["★", starred],
      ["✕", header.off],
    ]) {
      for (const [layer, head] of heads) context.fillText(mark, corner(layer, head)[0] + 2, corner(layer, head)[1] + 8);
    }
    const [x, y] = corner(this.selection.layer, this.selection.head);
    Object.assign(context, { strokeStyle: QUERY_COLOUR, lineWidth: 2.5, shadowBlur: 0 }).strokeRect(x, y, across, down);
  }

  /** @param {HeadMap | null} map @param {Scale} scale @param {Query} query */
  drawWords(map, scale, query) {
    const {
        cols,
        header: { colours, constants, complete },
      } = this.weights,
      { display, direction, query: pinned } = this.selection;
    const ramp = new ImageData(256, 1),
      clipped = map && map.max > scale.top;
    paint(
      ramp,
      Float32Array.from({ length: 256 }, (_, at) => at / 255),
      colours[display.cmap],
    );
    this.part(".bar").getContext("2d").putImageData(ramp, 0, 0);
    const shares = scale.log
      ? Array.from({ length: constants.decades + 1 }, (_, at) => 10 ** (at - constants.decades))
      : [0, 0.5, 1];
    const ticks = shares.map(
      (share, at) => (scale.log && !at ? "≤ " : clipped && share === 1 ? "≥ " : "") + short(share * scale.top),
    );
    this.part(".ticks").replaceChildren(
      ...ticks.map((text) => Object.assign(document.createElement("span"), { textContent: map ? text : "–" })),
    );
    this.part(".scale-name").textContent =
      `Attention ${direction} ${this.queryName(query)}${scale.log ? ", log scale" : ""}` +
      `${display.scale === "shared" ? ", on a scale shared by all heads" : ""}${clipped ? `; clipped, the maximum is ${short(map.max)}` : ""}`;
    const tip = this.part(".tip");
    tip.hidden = !(map && this.pointed);
    if (map && this.pointed)
      tip.textContent = `(${this.pointed.join(", ")}) ${short(map.values[this.pointed[0] * cols + this.pointed[1]], 3)}`;
    const flattened = map && map.max > constants.flattenedBy * map.maxWithoutSinks;
    let notice = Array.isArray(pinned)
      ? "Pinned. Point to read weights; click elsewhere to move the pin."
      : complete
        ? "Point at a patch to make it the query; click to pin it. Arrow keys change the head."
        : "Pointing moves this head's query. Click to pin it for all heads.";
    if (flattened && !display.clip) notice = "A few sink patches flatten this map.";
    if (!map)
      notice = this.send
        ? "Fetching these weights…"
        : "This file holds one head in full, and the others for one query.";
    this.part(".notice span").textContent = notice;
    Object.assign(this.part(".clip"), {
      hidden: !flattened && !display.clip,
      textContent: display.clip ? "Unclip sinks" : "Clip them",
    });
  }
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
