// Labels, prediction and uncertainty. Each comes as one byte a pixel for the part in view, and
// stays on screen until its successor is there.

import { address, all, app, emit, on, press, request, samePlace } from "./app.js";
import { drawAt, levelFor, tilesInView } from "./view.js";

const REST_MS = 350;

function classColours() {
  const colours = new Uint8ClampedArray(4 * 256);
  for (const { number, colour } of app.state.classes) {
    colours.set([...colour.match(/\w\w/g).map((part) => parseInt(part, 16)), 255], 4 * number);
  }
  return colours;
}

// From a dark veil where the model is sure, through red, to pale yellow.
function heatColours() {
  const colours = new Uint8ClampedArray(4 * 256);
  for (let value = 0; value < 256; value++) {
    colours.set([3 * value, 1.4 * value - 110, 40 + value / 3, 120 + value / 2], 4 * value);
  }
  return colours;
}

export function modelVersion() {
  const { live, full } = app.state;
  if (app.model === "full") return full ? `full-${full.number}` : null;
  return live.ready ? `live-${live.revision}` : null;
}

function holds(outer, inner) {
  return (
    outer.level === inner.level &&
    outer.row <= inner.row &&
    outer.col <= inner.col &&
    outer.row + outer.rows >= inner.row + inner.rows &&
    outer.col + outer.cols >= inner.col + inner.cols
  );
}

class Layer {
  held = null; // {place, span, version}, with its values or the problem that there was
  #picture = document.createElement("canvas");
  #colouring = "";
  #isLoading = false;
  #resting = null;

  constructor(kind, colours, version) {
    Object.assign(this, { kind, colours, version });
  }

  get isShown() {
    return (
      app.shown[this.kind] && this.version() !== null && samePlace(this.held?.place, app.place)
    );
  }

  get problem() {
    return this.isShown ? this.held.problem : undefined;
  }

  get isLoading() {
    return this.#isLoading;
  }

  // Leaves the machine to the prediction for a moment, while the page draws the new stroke itself.
  rest() {
    clearTimeout(this.#resting);
    this.#resting = setTimeout(() => {
      this.#resting = null;
      this.refresh();
    }, REST_MS);
  }

  async refresh() {
    if (this.#isLoading || !app.info || !app.shown[this.kind]) return;
    const [place, span, version] = [app.place, tilesInView(levelFor(1)), this.version()];
    if (!span || version === null) return;
    const isRecent = this.held?.version === version || this.#resting !== null;
    if (this.isShown && isRecent && holds(this.held.span, span)) {
      // A smaller part may succeed where a larger one was too much.
      if (!this.held.problem || holds(span, this.held.span)) return;
    }
    this.#isLoading = true;
    const next = { place, span, version };
    try {
      const query = { ...place, ...span, kind: this.kind, model: app.model };
      const response = await request(address("layer", query));
      next.width = Number(response.headers.get("X-Width"));
      next.values = new Uint8Array(await response.arrayBuffer());
    } catch (error) {
      Object.assign(next, error.final ? { problem: error.message } : this.#standIn(place));
    }
    [this.held, this.#colouring, this.#isLoading] = [next, "", false];
    emit("layers", this.kind);
  }

  // While the server is away, what was last seen is better than nothing.
  #standIn(place) {
    const isSame = samePlace(this.held?.place, place);
    const { values, width, span, origin = span } = isSame ? this.held : {};
    return { values, width, origin };
  }

  draw(context) {
    if (!this.isShown || !this.held.values) return;
    const colouring = app.state.classes.map((each) => each.number + each.colour).join();
    if (colouring !== this.#colouring) this.#colour();
    this.#colouring = colouring;
    drawAt(context, this.#picture, this.held.origin ?? this.held.span);
  }

  #colour() {
    const { values, width } = this.held;
    const image = new ImageData(width, values.length / width);
    const [pixels, table] = [
      new Uint32Array(image.data.buffer),
      new Uint32Array(this.colours().buffer),
    ];
    for (let at = 0; at < values.length; at++) pixels[at] = table[values[at]];
    if (this.#picture.width !== width || this.#picture.height !== image.height) {
      Object.assign(this.#picture, { width, height: image.height });
    }
    this.#picture.getContext("2d").putImageData(image, 0, 0);
  }

  valueAt([x, y]) {
    if (!this.isShown || !this.held.values) return 0;
    const { values, width, span, origin = span } = this.held;
    const col = Math.floor(x / 2 ** origin.level) - origin.col * app.project.tileSide;
    const row = Math.floor(y / 2 ** origin.level) - origin.row * app.project.tileSide;
    return col >= 0 && col < width ? (values[row * width + col] ?? 0) : 0;
  }
}

export const layers = {
  labels: new Layer("labels", classColours, () => app.state.revision),
  prediction: new Layer("prediction", classColours, modelVersion),
  uncertainty: new Layer("uncertainty", heatColours, modelVersion),
};

export function showLayer(kind, isShown) {
  app.shown[kind] = isShown;
  press("[data-layer]", ({ layer }) => app.shown[layer]);
  emit("layers", kind);
}

for (const button of all("[data-layer]")) {
  button.onclick = () => showLayer(button.dataset.layer, !app.shown[button.dataset.layer]);
}
showLayer("labels", true);
on("stroke", () => layers.labels.rest());
on("state view place model layers", () => Object.values(layers).forEach((each) => each.refresh()));
