// Labels, prediction and uncertainty. Each comes as one byte a pixel for the part in view, and
// stays on screen until its successor is there.

import {
  $,
  address,
  all,
  app,
  emit,
  fetchAndRead,
  on,
  press,
  recall,
  remember,
  samePlace,
  storageKey,
} from "./app.js";
import { drawAt, levelFor, tilesInView } from "./view.js";

const REST_MS = 350;

const [ACCEPTED, PARTING] = [1, 2]; // the bits of a label's marks
const HATCH = 7; // diagonals between two lines of it
const [OPAQUE, COLOUR, WHITE] = [0xff000000, 0x00ffffff, 0xffffffff];

// A saved model may number its classes in its own way.
export const modelClasses = () =>
  (app.model === "full" && app.state.full?.classes) || app.state.classes;

export function classColours(classes) {
  const colours = new Uint8ClampedArray(4 * 256);
  for (const { number, colour } of classes) {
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
  if (app.model === "full") return full ? `full-${full.version}` : null;
  return live.ready ? `live-${live.version}` : null;
}

// Solid edges around a see-through inside, which is hatched where it awaits review. Where two
// classes meet, the later one draws the edge.
function drawEdged(pixels, { values, marks, width }, table, opacity) {
  // A few strokes hide little and are easily missed, so they are drawn stronger than a full mask.
  let labelled = 0;
  for (let at = 0; at < values.length; at++) labelled += values[at] > 0;
  const strength = opacity ** Math.min(0.1 + (2 * labelled) / values.length, 1);
  const [inside, faint] = [255 * strength, 100 * strength].map((alpha) => alpha << 24);
  for (let at = 0, x = 0, y = 0; at < values.length; at++) {
    const value = values[at];
    if (value) {
      const mark = marks ? marks[at] : 0;
      const isEdge =
        (x > 0 && values[at - 1] < value) ||
        (x < width - 1 && values[at + 1] < value) ||
        (y > 0 && values[at - width] < value) ||
        (at + width < values.length && values[at + width] < value);
      const isFaint = mark & ACCEPTED && (x + y) & HATCH;
      const alpha = isEdge ? OPAQUE : isFaint ? faint : inside;
      pixels[at] = mark & PARTING ? WHITE : (table[value] & COLOUR) | alpha;
    }
    if (++x === width) [x, y] = [0, y + 1];
  }
}

function putPixels(canvas, { values, width }, fill) {
  const image = new ImageData(width, values.length / width);
  fill(new Uint32Array(image.data.buffer));
  if (canvas.width !== width || canvas.height !== image.height) {
    Object.assign(canvas, { width, height: image.height });
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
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
  #cover = document.createElement("canvas");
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

  forget() {
    this.held = null;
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
    const query = { ...place, ...span, kind: this.kind, model: app.model };
    const hasMarks = this.kind === "labels";
    const read = async (response) => {
      const bytes = new Uint8Array(await response.arrayBuffer());
      const length = hasMarks ? bytes.length / 2 : bytes.length;
      const [values, marks] = [bytes.subarray(0, length), hasMarks && bytes.subarray(length)];
      return { values, marks, width: Number(response.headers.get("X-Width")) };
    };
    // While the server is away, what was last seen stays on screen.
    const isWanted = () => samePlace(place, app.place) && version === this.version();
    const found = await fetchAndRead(
      address("layer", { ...query, marks: hasMarks }),
      read,
      isWanted,
    ).catch((error) => ({ problem: error.message }));
    if (found) [this.held, this.#colouring] = [{ place, span, version, ...found }, ""];
    this.#isLoading = false;
    emit("layers", this.kind);
  }

  draw(context) {
    if (this.#isColoured()) drawAt(context, this.#picture, this.held.span);
  }

  // Clears what lies under the labels, so that their colours do not mix with it.
  uncover(context) {
    context.globalCompositeOperation = "destination-out";
    if (this.#isColoured()) drawAt(context, this.#cover, this.held.span);
    context.globalCompositeOperation = "source-over";
  }

  #isColoured() {
    if (!this.isShown || !this.held.values) return false;
    const [{ values, marks }, table] = [this.held, new Uint32Array(this.colours().buffer)];
    const opacity = app.isOutlined ? 0 : $("labels-opacity").valueAsNumber;
    const colouring = `${table} ${marks && opacity} ${app.isOutlined}`;
    if (colouring === this.#colouring) return true;
    const plain = (pixels) => {
      for (let at = 0; at < values.length; at++) pixels[at] = table[values[at]];
    };
    const edged = (pixels) => drawEdged(pixels, this.held, table, opacity);
    const hasEdges = marks || (app.isOutlined && this.kind === "prediction");
    putPixels(this.#picture, this.held, hasEdges ? edged : plain);
    if (marks && !this.#colouring) putPixels(this.#cover, this.held, plain);
    this.#colouring = colouring;
    return true;
  }

  valueAt([x, y]) {
    if (!this.isShown || !this.held.values) return 0;
    const { values, width, span } = this.held;
    const col = Math.floor(x / 2 ** span.level) - span.col * app.project.tileSide;
    const row = Math.floor(y / 2 ** span.level) - span.row * app.project.tileSide;
    return col >= 0 && col < width ? (values[row * width + col] ?? 0) : 0;
  }
}

export const layers = {
  labels: new Layer(
    "labels",
    () => classColours(app.state.classes),
    () => app.state.revision,
  ),
  prediction: new Layer("prediction", () => classColours(modelClasses()), modelVersion),
  uncertainty: new Layer("uncertainty", heatColours, modelVersion),
};

const SLIDERS = ["labels-opacity", "opacity"];

function applySettings() {
  press("[data-layer]", ({ layer }) => app.shown[layer]);
  $("outlines").ariaPressed = app.isOutlined;
  const opacities = SLIDERS.map((id) => $(id).value);
  remember(storageKey("layers"), { shown: app.shown, isOutlined: app.isOutlined, opacities });
  emit("layers", "labels");
}

export function restoreSettings() {
  const { opacities = [], ...settings } = recall("layers") ?? {};
  Object.assign(app, settings);
  opacities.forEach((value, at) => ($(SLIDERS[at]).value = value));
  applySettings();
}

export function showLayer(kind, isShown) {
  app.shown[kind] = isShown;
  applySettings();
}

for (const button of all("[data-layer]")) {
  button.onclick = () => showLayer(button.dataset.layer, !app.shown[button.dataset.layer]);
}
for (const id of SLIDERS) $(id).oninput = applySettings;
$("outlines").onclick = () => applySettings((app.isOutlined = !app.isOutlined));
on("stroke", () => layers.labels.rest());
on("image", () => Object.values(layers).forEach((each) => each.forget()));
on("state view place model layers", () => Object.values(layers).forEach((each) => each.refresh()));
