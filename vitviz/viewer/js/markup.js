// The explorer's elements.

/** @typedef {(selector: string) => any} Part  Finds one of them. */

export const VIEWER_MARKUP = `
<div class="line toolbar">
  <select class="query" aria-label="Query" title="The query: the token whose attention is shown"></select>
  <select class="direction" aria-label="Direction">
    <option value="from">looks at</option><option value="to">is looked at by</option>
    <option value="similar">is similar to</option>
  </select>
  <label class="toggle weighted"
    title="Each weight times the size of its key's value. A sink takes much weight and carries little.">
    <input type="checkbox">weighted by value</label>
  <button class="release"></button>
  <label class="toggle linked"><input type="checkbox">same head in both</label>
  <select class="order last" aria-label="Sort heads">
    <option value="number">Heads by number</option><option value="distance">Heads by distance</option>
    <option value="slice_distance"></option>
    <option value="entropy">Heads by entropy</option><option value="region">Heads by a region</option>
    <option value="change">Heads by change</option>
  </select>
  <details class="display"><summary>Display</summary><form>
    <label>Smooth between patches <input type="checkbox" name="smooth"></label>
    <label>Opacity <input type="range" name="opacity" min="0" max="1" step="0.05"></label>
    <label>Grey photo under a map <input type="checkbox" name="grey"></label>
    <label>Colour map <select name="cmap"></select></label>
    <label>Scale <select name="scale">
      <option value="each">each head its own</option><option value="shared">shared by all heads</option>
    </select></label>
    <label>Log scale <input type="checkbox" name="log"></label>
    <label title="A few patches that most queries attend to">
      Sinks do not set the range <input type="checkbox" name="clip"></label>
    <label title="The fewest patches that hold 60% of the map, as in DINO">
      Outline 60% of the attention <input type="checkbox" name="outline"></label>
  </form></details>
  <button class="save" title="This explorer as one file that needs no network, for a paper's supplement">
    Save as HTML</button>
</div>
<div class="pair-advice"></div>
<div class="panes"></div>`;

export const PANE_MARKUP = `
<div class="heading">
  <div class="model"><span dir="ltr"></span></div>
  <div class="line chosen"><span class="title"></span><span class="grids faint"></span></div>
  <button class="star" title="Starred heads can be exported as one figure"></button>
  <div class="stats faint" title="Means over all patches as queries. Distance: how far the head looks.
Entropy: how spread out it is. Extra tokens: those that are not patches, such as CLS."></div>
</div>
<div class="picture">
  <div class="frame"><div class="window">
    <div class="stage"><img draggable="false"><canvas class="map"></canvas></div><div class="tip" hidden></div>
    <div class="sides" hidden><span></span><span></span><span></span><span></span></div>
    <div class="invitation">Point anywhere to see what that patch attends to</div>
  </div></div>
  <div class="slider" hidden>
    <div class="line"><select class="cut" aria-label="Cut"></select>
      <span class="slice-name" title="Counting from 0"></span>
      <span class="plane faint" title="The patches that it lies in, as (slice, row, column)"></span>
      <span class="shares-name faint last"></span></div>
    <input type="range" title="The wheel over the picture steps too, as do the comma and the full stop">
    <canvas class="shares"></canvas>
  </div>
  <div class="colour-key"><canvas class="bar" width="256" height="1"></canvas><div class="ticks faint"></div>
    <div class="scale-name faint"></div></div>
  <div class="notice" role="status"></div>
</div>
<div class="heads">
  <div class="thumbs">
    <canvas tabindex="0" aria-label="Every head, by layer. Arrow keys move the selection."></canvas>
  </div>
  <div class="thumbs-note faint"></div>
  <div class="line ranked faint"></div>
  <div class="depth-name faint"></div>
  <svg class="depth"></svg>
</div>`;

export const SIMILAR_MARKUP = `
<div class="line toolbar">
  <span>A patch</span>
  <select class="direction" aria-label="Direction">
    <option value="from">looks at</option><option value="to">is looked at by</option>
    <option value="similar" selected>is similar to</option>
  </select>
  <button class="release">Unpin</button>
  <span class="title"></span>
  <span class="hint faint last"></span>
</div>
<div class="similar"></div>`;

export const SIMILAR_PANE_MARKUP = `
<div class="frame"><div class="stage"><img draggable="false"><canvas class="map"></canvas></div></div>
<div class="colour-key"><canvas class="bar" width="256" height="1"></canvas>
  <div class="ticks faint"><span></span><span></span></div><div class="scale-name faint"></div></div>
<div class="layers" role="group" aria-label="Layers"></div>`;
