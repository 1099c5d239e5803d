// What the photo and the thumbnails both need of a canvas, and when to draw on it.

/** A cleared context that takes CSS pixels and is sharp on any screen. @param {HTMLCanvasElement} canvas */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  resize(canvas, across, down);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.reset();
  context.scale(across / width, down / height);
  return { context, width, height };
}

/** Pixels can be drawn scaled only from a canvas. @param {OffscreenCanvas} canvas @param {ImageData} image */
export function holding(canvas, image) {
  resize(canvas, image.width, image.height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * Setting even the same size makes a new buffer.
 * @param {{width: number, height: number}} canvas @param {number} width @param {number} height
 */
function resize(canvas, width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

/**
 * A function that asks for `draw` in the next frame: once, however often it is called, and only while `root` is shown.
 * @param {Element} root @param {() => void} draw
 */
export function oncePerFrame(root, draw) {
  let request = 0;
  return () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      if (root.isConnected) draw();
    });
  };
}
