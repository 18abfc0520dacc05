// XZ and YZ cuts through a volume, with the labels and the model's map.

import { $, address, app, choose, clamp, fetchAndRead, on, setText, toast } from "./app.js";
import { classColours, modelClasses, modelVersion } from "./layers.js";
import { axesOf, stepPlane } from "./opening.js";
import { pointer } from "./tools.js";

const depthAxis = () => axesOf(app.info?.stack ?? {}).find(({ letter }) => letter === "Z");

class Cut {
  #layers = {}; // by kind: {url, picture}
  #isLoading = false;

  constructor(along) {
    this.along = along; // 0 for x, 1 for y
    this.canvas = $(along ? "cut-yz" : "cut-xz");
    this.canvas.onclick = (event) => this.#goTo(event);
  }

  // The part that is cut: [first, count] of pixels along it, and of planes.
  #spans() {
    const { cutLength, cutDepth } = app.project;
    const around = (at, most, length) => {
      const count = Math.min(most, length);
      const middle = Math.round(at / (most / 4)) * (most / 4); // so that small moves fetch nothing
      return [clamp(middle - most / 2, 0, length - count), count];
    };
    const { size, position } = depthAxis();
    const length = this.along ? app.info.height : app.info.width;
    return [around(app.cutAt[this.along], cutLength, length), around(position(), cutDepth, size)];
  }

  #wanted() {
    const [[start, length], [firstZ, depth]] = this.#spans();
    const { stride, position } = depthAxis();
    const [x, y] = app.cutAt;
    const box = this.along
      ? { x, y: start, width: 1, height: length }
      : { x: start, y, width: length, height: 1 };
    const plane = app.place.plane + (firstZ - position()) * stride;
    const url = (kind, more) =>
      address("cut", { image: app.place.image, plane, depth, ...box, kind, ...more });
    return {
      picture: url("picture", { shown: app.display }),
      labels: app.shown.labels && url("labels", { revision: app.state.revision }),
      prediction:
        app.shown.prediction &&
        modelVersion() &&
        url("prediction", { model: app.model, seen: modelVersion() }),
    };
  }

  // One request at a time, as a cut through many planes takes long and strokes need connections.
  async refresh() {
    if (!app.cutAt || !app.display) return;
    const wanted = this.#wanted();
    this.#draw(wanted);
    const kind = Object.keys(wanted).find(
      (each) => wanted[each] && wanted[each] !== this.#layers[each]?.url,
    );
    if (!kind || this.#isLoading) return;
    this.#isLoading = true;
    const [url, [[, length], [, depth]]] = [wanted[kind], this.#spans()];
    const read = async (response) => {
      if (kind === "picture") return createImageBitmap(await response.blob());
      const classes = kind === "labels" ? app.state.classes : modelClasses();
      const table = new Uint32Array(classColours(classes).buffer);
      const pixels = Uint32Array.from(
        new Uint8Array(await response.arrayBuffer()),
        (value) => table[value],
      );
      return createImageBitmap(new ImageData(new Uint8ClampedArray(pixels.buffer), length, depth));
    };
    const picture = await fetchAndRead(url, read, () => app.cutAt).catch(
      ({ message }) => toast(message) ?? null,
    );
    if (picture !== undefined) this.#layers[kind] = { url, picture };
    this.#isLoading = false;
    this.refresh();
  }

  // Left, top, and the size of a pixel and of a plane on the canvas, in their true proportion.
  #layout() {
    const [[, length], [, depth]] = this.#spans();
    const [{ clientWidth, clientHeight }, ratio] = [this.canvas, app.info.depthRatio];
    const scale = Math.min(clientWidth / length, clientHeight / (depth * ratio));
    return [
      (clientWidth - length * scale) / 2,
      (clientHeight - depth * ratio * scale) / 2,
      scale,
      scale * ratio,
    ];
  }

  #draw(wanted) {
    const { canvas, along } = this;
    const [[[start, length], [firstZ, depth]], [left, top, wide, high]] = [
      this.#spans(),
      this.#layout(),
    ];
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(
      (side) => side * devicePixelRatio,
    );
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const isHeld = (kind) => this.#layers[kind]?.url === wanted[kind];
    const opacities = {
      picture: 1,
      prediction: $("opacity").value,
      labels: $("labels-opacity").value,
    };
    for (const [kind, opacity] of Object.entries(opacities)) {
      Object.assign(pen, { globalAlpha: opacity, imageSmoothingEnabled: kind === "picture" });
      const picture = isHeld(kind) && this.#layers[kind].picture;
      if (picture) pen.drawImage(picture, left, top, length * wide, depth * high);
    }
    Object.assign(pen, { globalAlpha: 0.8, fillStyle: "#ffe27a" });
    pen.fillRect(left, top + (depthAxis().position() - firstZ + 0.5) * high, length * wide, 1);
    pen.fillRect(left + (app.cutAt[along] - start + 0.5) * wide, top, 1, depth * high);
    const isDone = Object.keys(wanted).every((kind) => !wanted[kind] || isHeld(kind));
    const name = along ? `YZ at x ${app.cutAt[0]}` : `XZ at y ${app.cutAt[1]}`;
    setText(
      canvas.previousSibling,
      `${name}, planes ${firstZ + 1} to ${firstZ + depth}${isDone ? "" : " …"}`,
    );
  }

  #goTo({ offsetX, offsetY }) {
    const [[[start, length], [firstZ, depth]], [left, top, wide, high]] = [
      this.#spans(),
      this.#layout(),
    ];
    const { stride, position } = depthAxis();
    const z = firstZ + clamp(Math.floor((offsetY - top) / high), 0, depth - 1);
    const at = start + clamp(Math.floor((offsetX - left) / wide), 0, length - 1);
    stepPlane((z - position()) * stride);
    choose("cutAt", app.cutAt.with(this.along, at));
  }
}

const cuts = [new Cut(0), new Cut(1)];

// K moves the cuts to the pointer, and closes them if they are there already.
$("cuts-button").onclick = () => {
  if (!depthAxis()) return;
  const sides = [app.info.width, app.info.height];
  const pointed = pointer.at?.map((at, axis) => clamp(Math.floor(at), 0, sides[axis] - 1));
  const isClosing = app.cutAt && (!pointed || `${pointed}` === `${app.cutAt}`);
  choose("cutAt", isClosing ? null : (pointed ?? sides.map((side) => side >> 1)));
};
on("image", () => {
  $("cuts-button").hidden = !depthAxis();
  choose("cutAt", null);
});
on("cutAt", () => {
  $("cuts").hidden = !app.cutAt;
  $("cuts-button").ariaPressed = Boolean(app.cutAt);
});
on("cutAt place state display layers model view", () => cuts.forEach((cut) => cut.refresh()));
