// The explorer's elements.

/** @typedef {(selector: string) => any} Part  Finds one of them. */

export const MARKUP = `
<div class="panes">
  <div class="pane">
    <div class="line">
      <select class="query" aria-label="Query" title="The query: the token whose attention is shown"></select>
      <select class="direction" aria-label="Direction">
        <option value="from">looks at</option><option value="to">is looked at by</option>
      </select>
      <button class="release"></button>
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
      <span class="title"></span><span class="grids faint"></span>
      <button class="star last" title="Starred heads can be exported as one figure"></button>
    </div>
    <div class="stats faint" title="Means over all patches as queries. Distance: how far the head looks.
Entropy: how spread out it is. Extra tokens: those that are not patches, such as CLS."></div>
    <div class="thumbs"><canvas tabindex="0" aria-label="Every head, by layer. Arrow keys move the selection."></canvas></div>
    <div class="zoom-note faint" hidden>* Zoomed to the query's window</div>
    <div class="depth-name faint"></div>
    <svg class="depth"></svg>
  </div>
</div>`;
